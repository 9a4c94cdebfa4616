"""What the `synthesis` stage writes for a corpus of sentences, beside its manifests and its audio."""

from voxrepro.config.base import Config

VOICES_FILE = "voices.json"
GENERATED_PREFIX = "generated:"  # of an id, and of an audio path that is relative to the directory of that stage


class VoiceLicenses(Config):
    """The schema of VOICES_FILE."""

    licenses: dict[str, str | None]  # by the name of a Piper voice; None if its card states none

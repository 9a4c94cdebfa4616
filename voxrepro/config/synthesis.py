"""The settings of a corpus whose speech is synthesized from sentences."""

from pydantic import Field, NonNegativeInt

from voxrepro.config.base import Config


class SynthesisConfig(Config):
    """The `synthesis` of a corpus in params.yaml."""

    sentences: list[str] = Field(min_length=1)  # the corpus's last sources; those before them have recordings
    language: str | None = None  # applies if no HassIL file states one; by default, English
    utterances: int = Field(ge=10, le=1_000_000)  # for training; there are more if covering every value needs them
    piper_voices: list[str]  # names in rhasspy/piper-voices, or paths of .onnx files; eSpeak's voices are always used
    seed: NonNegativeInt

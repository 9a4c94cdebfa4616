"""The Hub5 2000 test set: calls from Switchboard and CallHome, with NIST's STM reference and GLM rules."""

import re

from voxrepro.corpora.switchboard.releases import ReleaseFiles
from voxrepro.data.manifest import Utterance
from voxrepro.data.nist.glm import GLMRewriter
from voxrepro.data.nist.lattice import annotate_parse_errors, parse_lattice
from voxrepro.data.nist.stm import HUB5_SUBSETS, parse_stm
from voxrepro.data.text_files import read_text
from voxrepro.utils.errors import UserError

_CHANNEL_INDICES = {"A": 0, "B": 1, "1": 0, "2": 1}


def read_repaired_stm(releases: ReleaseFiles) -> str:
    """Return the STM without doubled parentheses, on which NIST's tools fail, or aside tags, which they would score."""
    text = read_text(releases.get_single_file("stm")).replace("((", "(").replace("))", ")")
    return re.sub("<[BE]_ASIDE>", "", text, flags=re.IGNORECASE)


def read_glm(releases: ReleaseFiles) -> str:
    return read_text(releases.get_single_file("glm"))


def read_test_segments(releases: ReleaseFiles) -> list[Utterance]:
    """Return an utterance for each scored segment. Its text is the reference, in NIST's notation."""
    rewriter = GLMRewriter(releases.get_single_file("glm"), "stm", "ref")
    utterances = []
    for line in parse_stm(read_repaired_stm(releases), releases.get_single_file("stm")):
        if line.is_ignored:
            continue
        channel_name = line.channel.upper()
        if channel_name not in _CHANNEL_INDICES:
            raise UserError(
                f"{line.source_location}: the channel is {line.channel}, and not A or B. Copy the file again."
            )
        with annotate_parse_errors(line.source_location):  # so that an invalid reference is reported before training
            parse_lattice(rewriter(line.text))
        call_id = line.recording.lower()
        utterances.append(
            Utterance(
                id=f"{line.recording}-{channel_name}_{line.start}-{line.end}",
                audio=releases.get_recording_path("test_call", call_id, f"{call_id}.sph"),
                start=line.start,
                end=line.end,
                channel=_CHANNEL_INDICES[channel_name],
                speaker=line.speaker,
                text=line.text,
                subsets=tuple(subset for subset, prefix in HUB5_SUBSETS.items() if call_id.startswith(prefix)),
            )
        )
    return utterances

"""The text format of alignments."""

from voxrepro.data.manifest import Utterance
from voxrepro.evaluation.alignments import format_alignments
from voxrepro.scoring.phone_task import PhoneTask


def test_alignment_labels_each_error_type():
    pair = (Utterance("one.wav", phones="sh iy hh ae d y er"), "s iy ae d y er z")
    assert format_alignments(PhoneTask(is_timit=False), [pair]).splitlines() == [
        "one.wav",
        "REF: sh iy hh  ae d y er ***",
        "HYP: s  iy *** ae d y er z",
        "     S     D             I",
    ]

"""The tokenizer of phone sequences."""

from tests.tokenizer.helpers import build_tokenizer, run_round_trip
from voxrepro.data.manifest import Utterance


def test_known_phones_round_trip_and_unknown_phones_have_no_target():
    tokenizer = build_tokenizer([Utterance("a", phones="y eh s")], "audio", "phones", kind="symbols")
    assert run_round_trip(tokenizer, Utterance("b", phones="s eh s")) == "s eh s"
    assert tokenizer.encode_target(Utterance("c", phones="n ow")) is None

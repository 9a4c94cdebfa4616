"""TIMIT's standard speaker lists."""

from voxrepro.data.timit_speakers import CORE_TEST_SPEAKERS, DEVELOPMENT_SPEAKERS


def test_speaker_lists_match_kaldi(shared_data):
    directory = shared_data / "timit-sample"
    assert set((directory / "dev_spk.list").read_text().upper().split()) == DEVELOPMENT_SPEAKERS
    assert set((directory / "test_spk.list").read_text().upper().split()) == CORE_TEST_SPEAKERS

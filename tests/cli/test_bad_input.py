"""The files that the commands read: any content gives either a result or a UserError."""

import struct
import subprocess
import sys
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.utils import presets
from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import (
    read_table_splits,
    write_beep_table,
    write_slurp_fixture,
    write_switchboard_fixture,
    write_timit_fixture,
)
from voxrepro import UserError
from voxrepro.config.base import parse_config, read_yaml
from voxrepro.config.recipe import RecipeSettings
from voxrepro.corpora.check import check_corpus
from voxrepro.data.audio import write_audio
from voxrepro.scoring.nist_files import read_segments, score_segments
from voxrepro.scoring.slurp_files import read_frame_pairs
from voxrepro.training.checkpoints import CheckpointStore

INSERTED_BYTES = [
    *(b"", b"\n", b" ", b"\0", b"\xff", b"\xef\xbb\xbf", b"-1", b"1e999", b"nan", b"9" * 400, b"null", b";;", b"=>"),
    *(bytes([character]) for character in b"(){}[]/@,:\"'*&#\t\r"),
    *("²".encode(), b"<ALT>", b"<ALT_END>", b"\\ud800"),
]
# A mutation is a position as a fraction of the file's length, a count of bytes to delete, and the bytes to insert.
MUTATIONS = st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(INSERTED_BYTES))
FUZZ_TARGET_NAMES = [
    *("ctm", "stm", "glm", "trn", "slurp_predictions", "recipe_settings", "segment_table", "slot_table"),
    *("slurp_listing", "timit_phones", "switchboard_stm", "switchboard_transcript", "switchboard_dictionary"),
]


def apply_mutations(content, mutations):
    for fraction, deleted_count, inserted_bytes in mutations:
        offset = int(fraction * len(content))
        content = content[:offset] + inserted_bytes + content[offset + deleted_count :]
    return content


@pytest.fixture(name="fuzz_targets", scope="module")
def create_fuzz_targets(tmp_path_factory):
    """Return, for each of FUZZ_TARGET_NAMES, the path of a valid file and a function that reads it."""
    root = tmp_path_factory.mktemp("fuzz")
    table_path = write_beep_table(root / "beeps", (("train", 1), ("valid", 1), ("test", 1)))
    slurp_directory = write_slurp_fixture(root / "slurp")
    switchboard_directory = write_switchboard_fixture(root / "switchboard", call_count=2)
    timit_directory = write_timit_fixture(root / "timit")
    contents = {
        "a.ctm": "en_4156 A 0.2 0.1 okay\nen_4156 A * * <ALT_BEGIN>\nen_4156 A 0.4 0.1 uh\nen_4156 A * * <ALT_END>\n",
        "a.stm": "en_4156 A x 0.1 0.9 <O> { OKAY / @ } (UH) TH-\n",
        "a.trn": "so { a / b } (uh) (x-1)\nno (x-2)\n",
        "a.jsonl": '{"slurp_id": "3", "scenario": "a", "action": "b", "entities": [{"type": "c", "filler": "d"}]}\n',
        "a.csv": "audio,split,start,end,channel,intent,text\nbeeps/clips/test 0.wav,test,0,0.2,0,a,at [b : c]\n",
        "a.yaml": (presets.ROOT / "params/quick/slurp_nlu.yaml").read_text(),
    }
    for file_name, content in contents.items():
        (root / file_name).write_text(content)

    def find_switchboard_file(pattern):
        return next(switchboard_directory.rglob(pattern))

    glm_path = find_switchboard_file("*.glm")
    gold_path = slurp_directory / "test.jsonl"

    def score_files(reference_name, hypothesis_name):
        return score_segments(read_segments(root / reference_name, root / hypothesis_name, glm_path), lenient=True)

    score_ctm = partial(score_files, "a.stm", "a.ctm")
    check_switchboard = partial(check_corpus, switchboard_directory)
    return {
        "ctm": (root / "a.ctm", score_ctm),
        "stm": (root / "a.stm", score_ctm),
        "glm": (glm_path, score_ctm),
        "trn": (root / "a.trn", partial(score_files, "a.trn", "a.trn")),
        "slurp_predictions": (root / "a.jsonl", partial(read_frame_pairs, gold_path, root / "a.jsonl")),
        "recipe_settings": (
            root / "a.yaml",
            lambda: parse_config(RecipeSettings, read_yaml(root / "a.yaml"), "a.yaml"),
        ),
        "segment_table": (root / "a.csv", partial(check_corpus, root / "a.csv")),
        "slot_table": (table_path, partial(check_corpus, table_path)),
        "slurp_listing": (gold_path, partial(check_corpus, slurp_directory)),
        "timit_phones": (timit_directory / "TEST/DR1/MDAB0/SI2.PHN", partial(check_corpus, timit_directory)),
        "switchboard_stm": (find_switchboard_file("*.stm"), check_switchboard),
        "switchboard_transcript": (find_switchboard_file("sw2002A*"), check_switchboard),
        "switchboard_dictionary": (find_switchboard_file("*dict.text"), check_switchboard),
    }


def test_every_fuzz_target_is_readable_before_mutation(fuzz_targets):
    assert list(fuzz_targets) == FUZZ_TARGET_NAMES
    for _, read_file in fuzz_targets.values():
        assert read_file()


@pytest.mark.parametrize("target_name", FUZZ_TARGET_NAMES)
@settings(max_examples=100)
@given(mutations=st.lists(MUTATIONS, min_size=1, max_size=3))
def test_mutated_text_file_is_read_or_raises_user_error(fuzz_targets, target_name, mutations):
    path, read_file = fuzz_targets[target_name]
    original_content = path.read_bytes()
    path.write_bytes(apply_mutations(original_content, mutations))
    try:
        with suppress(UserError):
            assert read_file()
    finally:
        path.write_bytes(original_content)


@pytest.mark.parametrize("content", ["audio,intent\na.wav,go\n", "audio,intent,split\na.wav,go,train\n"])
def test_table_with_one_row_is_unusable(tmp_path, content):
    write_audio(tmp_path / "a.wav", generate_white_noise(1))
    (tmp_path / "table.csv").write_text(content)
    report = check_corpus(tmp_path / "table.csv")
    assert not report["usable"]
    assert "split" in report["problems"][0]


@pytest.mark.parametrize(
    ("table_name", "message"), [("long.csv", "lasts 36000.0 s, and the limit is 30 s"), ("huge.csv", "limit of 1 GiB")]
)
def test_oversized_audio_or_table_is_rejected_within_memory_limit(tmp_path, table_name, message):
    data_size = 2 * 48_000 * 3600 * 10  # 10 hours of 16-bit samples at 48 kHz
    wav_fields = (b"RIFF", data_size + 36, b"WAVEfmt ", 16, 1, 1, 48_000, 96_000, 2, 16, b"data", data_size)
    headers = {"long.wav": struct.pack("<4sI8sIHHIIHH4sI", *wav_fields), "huge.csv": b"audio,intent\n"}
    for file_name, header in headers.items():
        with (tmp_path / file_name).open("wb") as file:
            file.write(header)
            file.truncate(len(header) + data_size)  # a sparse file, which uses no disk space
    (tmp_path / "long.csv").write_text("audio,split,intent\nlong.wav,train,go\n")
    limit_prefix = ["sh", "-c", 'ulimit -d 1500000 && exec "$@"', "sh"]
    command = [*limit_prefix, sys.executable, "-m", "voxrepro", "check", table_name]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stderr == ""
    assert process.returncode == 1
    assert message in process.stdout


class FailsWhenUnpickled:
    def __reduce__(self):
        return pytest.fail, ("loading the checkpoint executed code",)


def test_loading_checkpoint_executes_no_code(tmp_path):
    CheckpointStore(tmp_path).save_checkpoint(1, {"run": FailsWhenUnpickled()})
    assert CheckpointStore(tmp_path).load_latest_checkpoint() is None


def test_reading_yaml_executes_no_code(tmp_path):
    (tmp_path / "a.yaml").write_text("a: !!python/object/apply:pytest.fail [reading the YAML executed code]")
    with pytest.raises(UserError, match="not valid YAML"):
        read_yaml(tmp_path / "a.yaml")


@pytest.mark.parametrize("content", ["a: 2027-13-01", "a: !!int x", "a: ._"])
def test_yaml_scalar_that_cannot_be_constructed_is_rejected(tmp_path, content):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(UserError, match="not valid YAML"):
        read_yaml(tmp_path / "a.yaml")


def test_parquet_table_with_invalid_utf8_is_rejected(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["go now"], "intent": ["go"]}), path)
    path.write_bytes(path.read_bytes().replace(b"go now", b"go\xffnow"))
    with pytest.raises(UserError, match="damaged"):
        read_table_splits(path, "text")

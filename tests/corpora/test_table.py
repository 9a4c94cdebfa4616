"""The loader of users' tables, and the table reader below it."""

import csv
import datetime
import gzip
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import read_table_splits
from voxrepro import UserError
from voxrepro.corpora.reading import list_corpus_files
from voxrepro.corpora.table import FORMAT
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance

TABLE = """audio,split,intent,slot.cupSize,slot.code
a/1.wav,train,order,très grand,007
a/2.wav,valid,NA,,
a/3.wav,test,none,small,
"""
EXPECTED_SPLITS = {
    "train": [Utterance("a/1.wav", "a/1.wav", intent="order", entities=(("code", "007"), ("cupSize", "très grand")))],
    "valid": [Utterance("a/2.wav", "a/2.wav", intent="NA")],
    "test": [Utterance("a/3.wav", "a/3.wav", intent="none", entities=(("cupSize", "small"),))],
}
TABLE_DIALECTS = {
    "commas": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n").replace("/", "\\"),
    "capitals": TABLE.replace("audio,split,intent,slot", "Audio,SPLIT,Intent,Slot").replace("train", "Train"),
    "spaces": TABLE.replace(",", " , "),
    "title": "Our audio, January\n\n" + TABLE,
    "empty rows": TABLE.replace("\n", "\n,,,,\n\n"),
    "trailing delimiters": TABLE.replace("\n", ",\n"),
    "short rows": TABLE.replace(",,\n", "\n"),
    "aliases": TABLE.replace("audio,split,intent,slot.", "File Name,set,label,slot_"),
    "metadata": "File,export.csv\nRows,3\n" + TABLE,
    "invisible characters": TABLE.replace("order", "\u200eor\u200bder\0").replace("è", "e\u0300"),
    "concatenated": TABLE.replace(
        "a/3.wav,test,none,small,", "\ufeffslot.cupSize,intent,audio,split,slot.code\nsmall,none,a/3.wav,test,"
    ),
    "dev": TABLE.replace("valid", "dev"),
}


def parse_table(directory, content, name="table.csv", input_type="audio"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table_splits(directory / name, input_type)


@pytest.mark.parametrize("dialect", TABLE_DIALECTS)
def test_splits_are_independent_of_the_csv_dialect(tmp_path, dialect):
    assert parse_table(tmp_path, TABLE_DIALECTS[dialect]) == EXPECTED_SPLITS


def test_json_lines_and_parquet_match_csv(tmp_path):
    records = [{column: cell or None for column, cell in row.items()} for row in csv.DictReader(TABLE.splitlines())]
    assert parse_table(tmp_path, "\n".join(map(json.dumps, records)), "table.jsonl") == EXPECTED_SPLITS
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "table.parquet")
    assert read_table_splits(tmp_path / "table.parquet") == EXPECTED_SPLITS


def test_list_value_is_rejected_only_in_a_used_column(tmp_path):
    line_template = '{"audio": "a.wav", "split": "test", "intent": "order", "%s": ["ham", "egg"]}'
    assert len(parse_table(tmp_path, line_template % "tags", "table.jsonl")["test"]) == 1
    with pytest.raises(UserError, match=r"row 1: the column 'slot\.top' contains a list"):
        parse_table(tmp_path, line_template % "slot.top", "table.jsonl")


@settings(derandomize=True)
@given(st.lists(st.text('ab ,;"|é\t', min_size=1).filter(str.strip), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_quoted_cells_round_trip(tmp_path_factory, fillers, delimiter):
    table_path = tmp_path_factory.getbasetemp() / "quoted.csv"
    with table_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["slot.x", "audio", "split", "intent"])
        writer.writerows([filler, f"{index}.wav", "test", "go"] for index, filler in enumerate(fillers))
    actual = [utterance.entities[0].filler.split() for utterance in read_table_splits(table_path)["test"]]
    assert actual == [filler.split() for filler in fillers]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.replace("audio", "location"), "no header row with a column 'audio'"),
        (TABLE.replace("valid", "vaild"), "row 3: the column 'split' contains 'vaild'"),
        (TABLE.replace("none", "Order"), "row 4: the column 'intent' contains 'Order'. Row 2 has 'order'"),
        (TABLE.replace("none", ""), "row 4: the column 'intent' is empty"),
        (TABLE.replace("très grand", "big, hot"), "row 2 has more cells than the header"),
        (TABLE.replace("small", '"small'), "unmatched quotation mark"),
        (TABLE.replace("slot.code", "Intent"), "two columns named 'intent'"),
        (TABLE.encode("cp1252"), "not UTF-8"),
        ("audio,intent\n", "no rows"),
        ("audio;intent;offset\na.wav;go;soon\n", "row 2: the column 'offset' contains 'soon'"),
        ('text,intent\n"two\nlines",go\nthird,\n', "row 2: the column 'audio' is empty or absent. If it has"),
        ('audio,intent\na.wav,"two\nlines"\nb.wav,\n', "row 4: the column 'intent' is empty"),
        ('audio,text\na.wav,"Go on\nb.wav,and stop."\n', "row 2: a quoted cell contains the rows up to line 3"),
        pytest.param(TABLE.replace("small", "x" * 10**6), "row 4: .* has 1,000,000 characters", id="long cell"),
        ("audio,text\na.wav,\nb.wav,\nc.wav,hi\n", "row 2: .* 2 of 3 rows have no transcript"),
        ("", "is empty"),
        ("audio,intent,start,end\na.wav,go,2,1\n", "row 2: the column 'end' contains '1'"),
    ],
)
def test_error_names_the_file_row_and_column(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"table\.csv.*{message}"):
        parse_table(tmp_path, content)


def test_unused_column_logs_a_warning(tmp_path, caplog):
    parse_table(tmp_path, TABLE.replace("slot.code", "remarks"))
    assert "not used: remarks" in caplog.text


def test_text_table_is_rejected_for_audio_input(tmp_path):
    with pytest.raises(UserError, match="row 2: the column 'audio' is empty or absent"):
        parse_table(tmp_path, "text,intent\ncall home,go\n")


def test_phones_column_needs_no_intent_and_is_required_in_every_row(tmp_path):
    text = "audio,split,phones\na.wav,test, y  eh s\n"
    assert parse_table(tmp_path, text)["test"][0].phones == "y eh s"
    with pytest.raises(UserError, match="row 3: the column 'phones' is empty"):
        parse_table(tmp_path, text + "b.wav,test,\n")


def test_inline_slots_are_equivalent_to_slot_columns(tmp_path):
    column_table = "audio,split,intent,text,slot.day,slot.time\na.wav,train,wake,[noise] monday at 8:30,monday,8:30\n"
    inline_table = "audio,split,intent,text\na.wav,train,wake,[noise] [day:monday] at [ time : 8:30 ]\n"
    assert parse_table(tmp_path, inline_table) == parse_table(tmp_path, column_table)


@pytest.mark.parametrize("slot", ["[time eight]", "[time : eight", "time : eight]", "[time : ]", "[a : [b : c]]"])
def test_malformed_inline_slot_is_rejected_with_its_row(tmp_path, slot):
    with pytest.raises(UserError, match=r"row 2: the column 'text'.*\[name : words\]"):
        parse_table(tmp_path, f"audio,split,intent,text\na.wav,train,wake,at {slot}\n")


@pytest.mark.parametrize("second_row", ["b.wav,cy,x,[day : a]", "b.wav,Cy,x,[Day : a]"])
def test_speakers_or_slots_that_differ_only_in_letter_case_are_rejected(tmp_path, second_row):
    with pytest.raises(UserError, match="Row 2 has"):
        parse_table(tmp_path, f"audio,speaker,intent,text\na.wav,Cy,x,[day : a]\n{second_row}\n")


def test_unicode_whitespace_in_text_is_normalized(tmp_path):
    splits = parse_table(tmp_path, "text,intent,split\ngo\xa0to  [room : bed],go,train\n", input_type="text")
    assert splits["train"][0].text == "go to bed"


def write_workbook(path, **rows_by_sheet):
    workbook = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_json_array_gzip_and_spreadsheet_match_csv(tmp_path):
    records = list(csv.DictReader(TABLE.splitlines()))
    assert parse_table(tmp_path, json.dumps(records, indent=1), "table.json") == EXPECTED_SPLITS
    assert parse_table(tmp_path, gzip.compress(TABLE.encode()), "table.csv.gz") == EXPECTED_SPLITS
    rows = [["Orders"], [], *csv.reader(TABLE.splitlines())]
    assert (
        read_table_splits(write_workbook(tmp_path / "table.xlsx", notes=[["see", "there"]], data=rows))
        == EXPECTED_SPLITS
    )


def test_ods_matches_csv(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ["".join(map(cell.format, cells)) for cells in csv.reader(TABLE.splitlines())]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "table.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{body}</table:table>')
    assert read_table_splits(tmp_path / "table.ods") == EXPECTED_SPLITS


def test_truncated_gzip_file_is_rejected(tmp_path):
    with pytest.raises(UserError, match="truncated"):
        parse_table(tmp_path, gzip.compress(TABLE.encode())[:-9], "table.csv.gz")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("slot.time", datetime.time(8, 30), "stored as a date or a time"),
        ("slot.day", datetime.date(2020, 1, 2), "stored as a date or a time"),
        ("slot.day", "#REF!", "spreadsheet error #REF!"),
        ("start", datetime.time(1, 30), "reads mm:ss as hours and minutes"),
    ],
)
def test_spreadsheet_cell_that_lost_its_text_is_rejected(tmp_path, column, value, message):
    rows = [[], ["audio", "split", "intent", column], ["a.wav", "test", "go", value]]
    with pytest.raises(UserError, match=f"row 3: the column '{column}'.*{message}"):
        read_table_splits(write_workbook(tmp_path / "table.xlsx", data=rows))


def test_merged_cell_applies_to_each_of_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["audio", "split", "intent", "slot.size"], ["a.wav", "test", "go", "big"], ["b.wav", "test", "go"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("D2:D3")
    workbook.save(tmp_path / "table.xlsx")
    assert read_table_splits(tmp_path / "table.xlsx")["test"][1].entities == (("size", "big"),)


def test_spreadsheet_numbers_and_times_are_converted(tmp_path):
    rows = [["audio", "split", "intent", "start", "end"], ["a.wav", "test", 12, 0.5, datetime.time(0, 1, 2)]]
    (utterance,) = read_table_splits(write_workbook(tmp_path / "table.xlsx", data=rows))["test"]
    assert (utterance.intent, utterance.start, utterance.end) == ("12", 0.5, 62)
    with pytest.raises(UserError, match="each of the sheets 'a', 'b'"):
        read_table_splits(write_workbook(tmp_path / "table.xlsx", a=rows, b=rows))


@pytest.mark.parametrize(
    "sentences",
    [
        ['"Come in," she said.', "It rained."],
        ['"It rained, and then', "it cleared up.", 'So we left."', "The end."],
        ['"Come in."', 'a 12" record', '"Never'],
        ['"Come in."', "Yes, please."],
    ],
)
def test_quotation_marks_in_an_unquoted_tsv_file_are_text(tmp_path, sentences):
    lines = [f"{index}.wav\t{sentence}\ttest" for index, sentence in enumerate(sentences)]
    splits = parse_table(tmp_path, "\n".join(["audio\ttext\tsplit", *lines]), "table.tsv")
    assert [utterance.text for utterance in splits["test"]] == sentences


@pytest.mark.parametrize("delimiter", ",\t")
def test_quoted_cell_may_have_line_breaks(tmp_path, delimiter):
    text = 'text|intent|split\n"well, yes,\n\nand ""no"""|go|test\n'.replace("|", delimiter)
    assert parse_table(tmp_path, text, input_type="text")["test"][0].text == 'well, yes, and "no"'


def test_quoting_of_commas_by_excel_is_removed(tmp_path):
    splits = parse_table(tmp_path, 'audio\tsplit\ttext\na.wav\ttest\t"Yes, please."\n', "table.tsv")
    assert splits["test"][0].text == "Yes, please."


def test_transcript_keeps_its_brackets_and_may_be_empty(tmp_path, caplog):
    splits = parse_table(tmp_path, "audio,split,text\na.wav,test,so [Ann : laughs] [a](b)\nb.wav,test,\n")
    assert [(utterance.text, utterance.entities) for utterance in splits["test"]] == [
        ("so [Ann : laughs] [a](b)", ()),
        ("", ()),
    ]
    assert "row 3: 1 empty transcript(s)" in caplog.text


def test_absent_transcript_is_not_taken_for_silence(tmp_path):
    with pytest.raises(UserError, match="row 2: the column 'text' is empty or absent"):
        parse_table(tmp_path, '{"audio": "a.wav", "text": "hi"}\n{"audio": "b.wav", "txet": "ho"}', "table.jsonl")


def test_parquet_with_embedded_audio_and_class_labels(tmp_path):
    def read_table(durations):
        cells = []
        for seconds in durations:
            write_audio(tmp_path / "clip.wav", generate_white_noise(seconds))
            cells.append({"bytes": (tmp_path / "clip.wav").read_bytes(), "path": "audio.wav"})
        metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["no", "yes"]}}}})}
        table = pa.table({"audio": cells, "label": [1, 0], "split": ["test"] * 2}, metadata=metadata)
        pq.write_table(table, tmp_path / "table.parquet")
        return read_table_splits(tmp_path / "table.parquet")["test"]

    utterances = read_table([0.25, 0.5])
    assert [(len(item.read_waveform(tmp_path)), item.intent) for item in utterances] == [(4000, "yes"), (8000, "no")]
    assert list_corpus_files([tmp_path / "table.parquet"]) == [tmp_path / "table.parquet"]
    assert [item.id for item in read_table([0.5, 0.25])] == [utterances[1].id, utterances[0].id]


def test_duration_without_a_start_must_be_that_of_the_recording(tmp_path):
    write_audio(tmp_path / "a.wav", generate_white_noise(2))
    assert parse_table(tmp_path, "audio,split,text,duration\na.wav,test,hi,1.98\n")["test"][0].end is None
    with pytest.raises(UserError, match=r"row 2: the column 'duration'.*The recording has 2\.00 s"):
        parse_table(tmp_path, "audio,split,text,duration\na.wav,test,hi,0.7\n")


def test_report_does_not_embed_a_users_recordings():
    assert not FORMAT.facts.may_embed_audio

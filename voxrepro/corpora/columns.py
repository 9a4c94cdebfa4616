"""The role of each column of a user's table, from its name or from `--column`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from voxrepro.corpora.base import ColumnOverrides
from voxrepro.corpora.table_reader import TABLE_SUFFIXES, Column, Table, normalize_cell
from voxrepro.utils.errors import UserError

SLOT_PREFIX = "slot."
TIME_ROLES = ("start", "end", "duration")
SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "devel", "development"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# The aliases of each role, in groups of descending precedence. The role's own name precedes all of them.
_ALIASES = {
    "id": ["utt_id utterance_id segment_id"],
    "audio": [
        "audio_path audio_filepath audio_file audio_filename wav wav_path wav_file wav_filename path file_path",
        "file file_name clip recording",
    ],
    "text": [
        "annot_utt sentence_annotation",
        "sentence transcript transcription wrd words utt",
        "normalized_text raw_text raw_transcription utterance query phrase message",
    ],
    "intent": ["intent_name intent_label intent_class label_text label_name", "label command", "class category"],
    "phones": ["phn phonemes"],
    "slots": ["entities slot_labels slot_tags ner_tags bio_tags"],
    "speaker": ["speaker_id spk spk_id client_id", "speaker_name"],
    "split": ["set partition subset data_split dataset is_train is_valid is_test"],
    "start": ["begin onset offset tmin"],
    "end": ["stop tmax"],
    "duration": ["dur"],
    "channel": ["channel_id"],
    "sample_rate": ["sampling_rate sr"],
}
_AUDIO_ROLES = (*TIME_ROLES, "channel", "sample_rate")
_TIME_NAME_FILLERS = {"time", "timestamp", "t", "ts", "segment", "seg", "audio", "clip", "utterance", "in", "at"}
_TIME_VALUE_PATTERN = re.compile(r"\s*\d[^a-z/-]*(m?s)?\s*")  # and not a date or a word, as in `start_date`
_SLOT_NAME_PATTERN = re.compile(r"slot(?:\.|[_:\- ]+)\s*(.+)", re.IGNORECASE)


def _fold_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


_RANKED_ROLES = {
    _fold_name(alias): (role, rank)
    for role, groups in _ALIASES.items()
    for rank, group in enumerate([role, *groups])
    for alias in group.split()
}


def parse_column_options(options: Iterable[str]) -> dict[str, str]:
    """Return the overrides that options such as `audio=clip_location` give."""
    overrides: dict[str, str] = {}
    for option in options:
        role, separator, name = map(str.strip, option.partition("="))
        role = SLOT_PREFIX + role[len(SLOT_PREFIX) :] if role.lower().startswith(SLOT_PREFIX) else role.lower()
        if not separator or not (role in _ALIASES or role.removeprefix(SLOT_PREFIX) not in (role, "")):
            raise UserError(
                f"--column {option} is not of the form ROLE=COLUMN, as in audio=clip_location. The roles are "
                f"{', '.join(_ALIASES)} and slot.<name>."
            )
        if overrides.setdefault(role, name) != name:
            raise UserError(f"--column gives {role} two columns, '{overrides[role]}' and '{name}'. Keep one.")
    return overrides


def score_header(names: Iterable[object], overrides: ColumnOverrides) -> int:
    """Return the number of roles that `names` fill, or 0 if those include neither audio nor text."""
    overridden_roles = {_fold_name(name): (role, 0) for role, name in overrides.items() if name}
    folded_names = {_fold_name(normalize_cell(str(name))) for name in names}
    roles = {(overridden_roles.get(name) or _RANKED_ROLES.get(name, ("", 0)))[0] for name in folded_names} - {""}
    return len(roles) if roles & {"audio", "text"} else 0


def parse_time_name(name: str) -> tuple[str | None, str]:
    """Return the time role that a name such as `startTime (ms)` mentions, and its remaining words: the unit."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?=time))", " ", name).lower())
    roles = {word: _RANKED_ROLES[word][0] for word in words if _RANKED_ROLES.get(word, ("",))[0] in TIME_ROLES}
    unit = " ".join(word for word in words if word not in roles and word not in _TIME_NAME_FILLERS)
    return next(iter(roles.values()), None), unit  # the first word decides, as in `end_offset`


def select_columns(table: Table, overrides: ColumnOverrides) -> dict[str, Column]:
    """Return the column of each role that the table fills."""
    columns_by_name = {normalize_cell(column.name).lower(): column for column in table.columns}
    selected = {}
    for role, name in overrides.items():
        if column := columns_by_name.get(normalize_cell(name).lower()):
            selected[role] = column
    overridden_names = {column.name for column in selected.values()}
    candidates: dict[str, dict[int, list[Column]]] = defaultdict(lambda: defaultdict(list))
    for column in table.columns:
        if column.name not in overridden_names and (ranked_role := _rank_column(column)):
            candidates[ranked_role[0]][ranked_role[1]].append(column)
    for role, name in overrides.items():
        if name and role not in selected and role not in candidates:  # of several tables, one may use the usual name
            raise UserError(
                f"{table.path} has no column '{name}' for --column {role}={name}. Its columns are "
                f"{', '.join(column.name for column in table.columns)}."
            )
    roles = {role for role in candidates if overrides.get(role) != ""} | selected.keys()
    if "audio" not in roles:
        roles -= set(_AUDIO_ROLES)
    elif "text" in roles and list(candidates.get("intent", ())) == [len(_ALIASES["intent"])]:
        roles.remove("intent")  # beside a recording and its transcript, a category is metadata
    for role in sorted(roles - selected.keys()):
        first, *others = candidates[role][min(candidates[role])]
        if conflict := next((other for other in others if other.values != first.values), None):
            raise UserError(
                f"{table.path}: the columns '{first.name}' and '{conflict.name}' could both be the {role}. Choose one, "
                f"as in --column {role}={first.name}"
            )
        selected[role] = first
    if "start" not in selected and "duration" in selected and parse_time_name(selected["duration"].name)[1]:
        del selected["duration"]  # in another unit, it is a description of the whole recording
    return selected


def list_unused_columns(table: Table, selected: Mapping[str, Column]) -> tuple[str, ...]:
    used_names = {column.name for column in selected.values()}
    return tuple(
        column.name
        for column in table.columns
        if column.name not in used_names and parse_time_name(column.name)[0] != "duration"
    )


def _rank_column(column: Column) -> tuple[str, int] | None:
    """Return the role that the column could fill and its rank, where 0 has the highest precedence."""
    role, rank = _RANKED_ROLES.get(_fold_name(column.name), (None, 0))
    if role and rank == 0:
        return role, rank
    first_value = next((value for value in column.values if value not in (None, "", [])), None)
    has_records = isinstance(first_value, list) and isinstance(first_value[0], dict)  # as in MASSIVE's `slot_method`
    if not (role or has_records) and (match := _SLOT_NAME_PATTERN.fullmatch(normalize_cell(column.name))):
        # A slot's name is kept as written, unless its case is that of the whole header: SLOT.DRINK or Slot.Drink.
        return SLOT_PREFIX + (match[1].lower() if match[0].isupper() or match[0].istitle() else match[1]), 0
    if first_value is None or (isinstance(first_value, list | dict) and role not in ("audio", "slots")):
        return None
    if role == "audio" and str(first_value).lower().endswith(TABLE_SUFFIXES):  # the source of a sentence
        return None
    if role == "split" and _fold_name(column.name) not in ("istrain", "isvalid", "istest"):
        return (role, rank) if any(str(value).strip().lower() in SPLIT_ALIASES for value in column.values) else None
    if role:
        return role, rank
    role, unit = parse_time_name(column.name)
    if role and any(_TIME_VALUE_PATTERN.fullmatch(str(value)) for value in column.values):
        return role, 2 if unit in ("", "s", "sec", "seconds") else 3
    return None

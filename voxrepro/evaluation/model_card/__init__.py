"""A model's card for the Hugging Face Hub. Of a corpus, it has only counts and the names of labels."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from voxrepro.config.recipe import InputType, TargetType
from voxrepro.data.manifest import Utterance
from voxrepro.evaluation.model_card.sources import SOURCES_KEY, Source, combine_licenses, find_hub_license
from voxrepro.evaluation.table_formats import Code, escape_markdown, format_markdown
from voxrepro.utils.generated_text import append_checksum

_MAX_LISTED_LABELS = 200
# By input and target: the Hub's task, and a description.
_TASKS = {
    ("audio", "semantics"): ("audio-classification", "Spoken language understanding: speech to an intent and slots."),
    ("text", "semantics"): ("text-classification", "Language understanding: a sentence to an intent and slots."),
    ("audio", "text"): ("automatic-speech-recognition", "Speech recognition: speech to words."),
    ("audio", "phones"): ("automatic-speech-recognition", "Phone recognition: speech to phones."),
}
_USAGE = """\
`MODEL` is this directory, or its repository on the Hub as `owner/name`. It needs the voxrepro package.

```sh
voxrepro predict MODEL {arguments}
```

```python
import voxrepro

voxrepro.load("MODEL").predict("{example}")
```"""


@dataclass(frozen=True)
class CardContent:
    """What a card says about one model."""

    name: str
    input_type: InputType
    target: TargetType
    splits: Mapping[str, Sequence[Utterance]]  # train, valid and test
    metrics: Mapping[str, Any]
    headline_metrics: Sequence[str]
    sources: Sequence[Source]
    test_labels: Sequence[str] = ()  # of the further test sets
    is_generated: bool = False
    is_from_sentences: bool = False
    license: str | None = None  # the model's own, if the user states it
    commit: str | None = None
    weights_sha256: str = ""


def render_card(content: CardContent) -> str:
    """Return the card as Markdown with YAML front matter."""
    blocks = [f"# {escape_markdown(content.name)}", _TASKS[content.input_type, content.target][1]]
    if content.is_generated and content.is_from_sentences:
        blocks.append(
            "**This model was trained, validated and tested on generated speech.** Those scores do not "
            "predict those on people's speech. Only a further test set has recordings."
        )
    elif content.is_from_sentences:
        blocks.append("It was trained on recordings and on generated speech, and scored on recordings alone.")
    elif content.is_generated:
        blocks.append(
            f"**This model was trained and scored on generated {'text' if content.input_type == 'text' else 'speech'}."
            "** Its scores show that the pipeline works, and are no corpus result."
        )
    arguments, example = ("recording.wav",) * 2 if content.input_type == "audio" else ('--text "TEXT"', "TEXT")
    blocks += ["## Usage", _USAGE.format(arguments=arguments, example=example)]
    blocks += ["## Scores", "In percent. The weights were chosen on the validation split.", _format_scores(content)]
    if label_blocks := _format_labels(content):
        blocks += ["## Labels", *label_blocks]
    blocks += ["## Data", _format_splits(content), "## Sources and licenses"]
    rows = [[source.role, Code(source.name), Code(source.license)] for source in content.sources]
    if content.license:
        rows.append(["this model", Code(content.name), Code(content.license)])
    blocks.append(format_markdown([["Source", "Name", "License"], *rows]))
    commit = f"The code and settings are those of commit {content.commit}. " if content.commit else ""
    blocks += ["## Provenance", f"{commit}This card is for the weights with SHA-256 `{content.weights_sha256}`."]
    return append_checksum(f"---\n{_format_metadata(content)}---\n\n" + "\n\n".join(blocks) + "\n\n", "<!-- {} -->")


def _format_metadata(content: CardContent) -> str:
    task = _TASKS[content.input_type, content.target][0]
    corpus_name = ", ".join(dict.fromkeys(source.name for source in content.sources if source.role == "corpus"))
    corpus_name += " (generated speech)" if content.is_generated and content.is_from_sentences else ""
    results = [
        {
            "task": {"type": task},
            "dataset": {"name": corpus_name, "type": "unknown", "split": split},
            "metrics": [{"type": name, "value": value} for name, value in _select_scores(content, suffix).items()],
        }
        for split, suffix in (("validation", "_valid"), ("test", ""))
    ]
    base_models = list(dict.fromkeys(source.hub_id for source in content.sources if source.hub_id))
    metadata = {
        "library_name": "voxrepro",
        "pipeline_tag": task,
        "base_model": base_models,
        "base_model_relation": base_models and "finetune",  # the Hub would take several for a merge
        "license": find_hub_license(content.license) if content.license else combine_licenses(content.sources),
        "tags": ["voxrepro", *(["synthetic"] if content.is_generated or content.is_from_sentences else [])],
        "model-index": [{"name": content.name, "results": results}],
        SOURCES_KEY: [{"role": item.role, "name": item.name, "license": item.license} for item in content.sources],
    }
    # Every string is quoted and on one line, so that YAML 1.1 reads it alike, and none can end the front matter.
    yaml = YAML()
    yaml.width = 2**20
    yaml.dump(_wrap_strings({key: value for key, value in metadata.items() if value}), buffer := io.StringIO())
    return buffer.getvalue()


def _wrap_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _wrap_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_wrap_strings, value))
    return DoubleQuotedScalarString(value) if isinstance(value, str) else value


def _select_scores(content: CardContent, suffix: str) -> dict[str, float]:
    metrics = content.metrics
    return {name: metrics[name + suffix] for name in content.headline_metrics if name + suffix in metrics}


def _format_scores(content: CardContent) -> str:
    suffixes = [("validation", "_valid"), ("test", ""), ("test in noise", "_in_noise")]
    suffixes += [("validation, pretrained", "_pretrained_valid"), ("test, pretrained", "_pretrained")]
    suffixes += [(Code(label), f"_{label}") for label in content.test_labels]
    rows = [
        [split, *(f"{scores[name]:.2f}" if name in scores else "" for name in content.headline_metrics)]
        for split, suffix in suffixes
        if (scores := _select_scores(content, suffix))
    ]
    return format_markdown([["Split", *map(Code, content.headline_metrics)], *rows])


def _format_labels(content: CardContent) -> list[str]:
    """Return a table for each kind of label. Slot fillers are omitted, since they are parts of transcripts."""
    utterances = content.splits["train"]
    counts_by_kind = {}
    if content.target == "semantics":
        counts_by_kind["Intent"] = Counter(utterance.intent for utterance in utterances if utterance.intent)
        counts_by_kind["Slot"] = Counter(entity.type for utterance in utterances for entity in utterance.entities)
    elif content.target == "phones":
        counts_by_kind["Phone"] = Counter(phone for utterance in utterances for phone in utterance.phones.split())
    tables = []
    for kind, counts in counts_by_kind.items():
        rows = [[Code(label), str(count)] for label, count in counts.most_common(_MAX_LISTED_LABELS)]
        if len(counts) > len(rows):
            rows.append([f"and {len(counts) - len(rows):,} more", ""])
        if rows:
            tables.append(format_markdown([[kind, "Count in training"], *rows]))
    return tables


def _format_splits(content: CardContent) -> str:
    table = [["Split", "Utterances", "Speakers", "Hours"]]
    for split, utterances in content.splits.items():
        speaker_count = len({utterance.speaker for utterance in utterances if utterance.speaker})
        hours = sum(utterance.seconds for utterance in utterances) / 3600
        table.append([split, str(len(utterances)), str(speaker_count or ""), f"{hours:.2f}"])
    return format_markdown(table if content.input_type == "audio" else [row[:2] for row in table])

"""The `score` commands."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxrepro.cli.options import JSONFlag

_TextFormatOption = Annotated[
    Literal["kaldi", "plain"] | None,
    typer.Option(description="For an ambiguous file: whether each line starts with an utterance id (kaldi) or not."),
]


def score_slu(
    gold: Annotated[Path, typer.Argument(description="A SLURP release file, such as test.jsonl.")],
    predictions: Annotated[Path, typer.Argument(description="JSON Lines, in the format of SLURP's evaluation script.")],
    skip_missing: Annotated[
        bool,
        typer.Option("--skip-missing", description="Skip gold utterances with no prediction, as SLURP's script does."),
    ] = False,
    as_json: JSONFlag = False,
) -> None:
    """Print SLU-F1, its components and the intent accuracies, in percent."""
    from voxrepro.scoring.slu import compute_slu_metrics
    from voxrepro.scoring.slurp_files import read_frame_pairs

    pairs = read_frame_pairs(gold, predictions, skip_missing)
    _print_scores({"utterances": len(pairs), **compute_slu_metrics(pairs)}, as_json)


def score_wer(
    ref: Annotated[
        Path,
        typer.Argument(description="The references: predictions, a NeMo manifest, Kaldi's text, lines, TRN or STM."),
    ],
    hyp: Annotated[
        Path | None,
        typer.Argument(description="The hypotheses, in those formats, or CTM for an STM. Omit it if REF has both."),
    ] = None,
    normalize: Annotated[
        bool, typer.Option("--normalize", description="Ignore case and punctuation, and also print wer_strict.")
    ] = False,
    ref_format: _TextFormatOption = None,
    hyp_format: _TextFormatOption = None,
    glm: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="Apply these GLM rules to both files, and use Hub5 scoring."),
    ] = None,
    lenient: Annotated[
        bool, typer.Option("--lenient", description="Allow (optional) words and word fragments. --glm implies it.")
    ] = False,
    as_json: JSONFlag = False,
) -> None:
    """Print the word error rate in percent, and the error counts. Those of TRN and STM files are NIST's sclite's."""
    from voxrepro.scoring.transcript_files import TranscriptFile, score_transcript_files

    files = TranscriptFile(ref, ref_format), TranscriptFile(hyp, hyp_format) if hyp else None
    _print_scores(score_transcript_files(*files, normalize, glm, lenient), as_json)


def _print_scores(scores: dict[str, float], as_json: bool) -> None:
    scores = {name: round(value, 3) for name, value in scores.items()}
    print(json.dumps(scores) if as_json else "\n".join(f"{name:<18} {value}" for name, value in scores.items()))

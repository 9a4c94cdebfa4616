"""The options that several commands share."""

from typing import Annotated

import typer

JSONFlag = Annotated[bool, typer.Option("--json", description="Print JSON.")]
ColumnsOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=COLUMN", description="Read the table's COLUMN as ROLE. Repeatable."),
]
LanguageOption = Annotated[
    str | None, typer.Option("--language", description="Whisper's language, such as fr. By default, it is detected.")
]
ModelArgument = Annotated[
    str,
    typer.Argument(description="A trained, Whisper or CTC model: a directory, a Hugging Face repository or FILE.onnx."),
]

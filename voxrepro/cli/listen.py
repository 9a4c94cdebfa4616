"""The `listen` command."""

import re
import wave
from io import BufferedReader
from typing import Annotated

import typer

import voxrepro
from voxrepro import UserError
from voxrepro.cli.options import LanguageOption, ModelArgument
from voxrepro.cli.predict import configure_output_encoding, get_piped_stdin, print_json_lines

_READ_BYTES = 2**14
_CONTAINER_PATTERN = re.compile(
    rb"fLaC|OggS|ID3[\2-\4]|FORM|RF64|RIFX|riff|caff|NIST|\.snd|#!AMR|\x1aE\xdf\xa3|....ftyp", re.DOTALL
)
_CONVERSION_HINT = (
    "Convert it, as with `ffmpeg -i INPUT -f s16le -ac 1 -ar 16000 -`, or use `voxrepro predict MODEL -`."
)
_SIGINT_EXIT_STATUS = 130


def run_listen(
    model: ModelArgument,
    sample_rate: Annotated[int, typer.Option(description="Of raw input, in Hz. A WAV header has its own.")] = 16_000,
    pause_seconds: Annotated[float, typer.Option(description="The silence that ends a command.")] = 0.7,
    nbest: Annotated[int, typer.Option(description="The maximum number of hypotheses for each command.")] = 1,
    language: LanguageOption = None,
) -> None:
    """Read 16-bit mono PCM from standard input, and print a JSON line for each command as it ends."""
    stdin = get_piped_stdin(f"Pipe audio to it: arecord -f S16_LE -r 16000 | voxrepro listen {model}")
    configure_output_encoding()
    predictor = voxrepro.load(model, language=language)
    if predictor.takes_text:
        raise UserError(f"{model} takes text, not audio. For a sentence on each line, use: voxrepro predict {model} -")
    try:
        stream = predictor.create_stream(_read_wav_header(stdin) or sample_rate, nbest, pause_seconds=pause_seconds)
        # read1 returns the bytes that have arrived, where read would wait for all that are requested.
        while chunk := stdin.read1(_READ_BYTES):
            print_json_lines(stream.process_chunk(chunk))
    except KeyboardInterrupt:
        raise typer.Exit(_SIGINT_EXIT_STATUS) from None
    print_json_lines(stream.flush_buffer())


def _read_wav_header(file: BufferedReader) -> int | None:
    """Advance `file` past any WAV header, and return its sample rate. Return None for raw samples."""
    header = file.peek()
    if _CONTAINER_PATTERN.match(header):
        raise UserError(f"Standard input is an encoded file, not 16-bit mono PCM. {_CONVERSION_HINT}")
    if not header.startswith(b"RIFF"):
        return None
    try:
        with wave.open(file) as reader:
            channel_count, sample_width, sample_rate, *_ = reader.getparams()
    except (wave.Error, EOFError):
        raise UserError(f"Standard input has a WAV header that is damaged or not PCM. {_CONVERSION_HINT}") from None
    if (channel_count, sample_width) != (1, 2):
        raise UserError(
            f"Standard input is a WAV with {channel_count} channel(s) of {8 * sample_width} bits, not 16-bit mono. "
            f"{_CONVERSION_HINT}"
        )
    return int(sample_rate)

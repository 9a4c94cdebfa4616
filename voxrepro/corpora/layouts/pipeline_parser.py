"""A parser for the shell pipelines that Kaldi and lhotse accept in place of an audio path. It never runs them."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

_WORD_PATTERN = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s|"'\\])+|\S""")
_STANDARD_STREAMS = ("-", "pipe:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout")
_TIME_PATTERN = re.compile(r"(?:\d+:){0,2}(?:\d+\.?\d*|\.\d+)")
_RAW_FORMAT_PATTERN = re.compile(r"raw|[suf]\d+(?:[lb]e)?|[su][bwl]|[ua]l|(?:mu|a)law")


class UnsupportedPipelineError(ValueError):
    """A pipeline does more than decode, resample, cut, or select a channel. The message is the cause."""


@dataclass(frozen=True)
class AudioSource:
    """A span of one channel of a file, or of the mean of its channels."""

    path: str = ""
    channel: int | None = None  # zero-based
    start: float = 0.0
    end: float | None = None

    def crop_span(self, start: float, end: float | None) -> "AudioSource":
        """Return the part from `start` to `end` seconds, both relative to the start of this span."""
        ends = [time for time in (self.end, None if end is None else self.start + end) if time is not None]
        return replace(self, start=self.start + start, end=min(ends, default=None))

    def select_channel(self, channel: int) -> "AudioSource":
        return self if self.channel is not None else replace(self, channel=channel)


def parse_pipeline(pipeline: str) -> AudioSource:
    """Return the audio that `pipeline` writes to its standard output, apart from its sample rate and encoding."""
    commands: list[list[str]] = [[]]
    for word in _WORD_PATTERN.findall(pipeline):
        if word == "|":
            commands.append([])
        elif word != "2>/dev/null":
            commands[-1].append(_remove_quotes(word))
    source = AudioSource()
    for program_path, *arguments in filter(None, commands):
        program = PurePosixPath(program_path).name.removesuffix(".exe")
        if program not in _COMMAND_PARSERS:
            raise UnsupportedPipelineError(f"'{program}' is not one of {', '.join(_COMMAND_PARSERS)}")
        try:
            source = _COMMAND_PARSERS[program](arguments, source)
        except UnsupportedPipelineError as error:
            raise UnsupportedPipelineError(f"{program}: {error}") from None
        except IndexError:
            raise UnsupportedPipelineError(f"{program}: an argument is missing") from None
    if not source.path:
        raise UnsupportedPipelineError("it names no input file")
    return source


def _remove_quotes(word: str) -> str:
    if re.search(r"""["'\\]""", word):
        try:
            return shlex.split(word)[0]
        except ValueError:
            raise UnsupportedPipelineError("it has an unmatched quotation mark") from None
    if re.search(r"[;&<>`(]", word):
        raise UnsupportedPipelineError(f"{word!r} is shell syntax")
    return word


def _set_input(source: AudioSource, paths: list[str]) -> AudioSource:
    file_paths = [path for path in paths if path not in _STANDARD_STREAMS]
    if len(file_paths) + bool(source.path) > 1:
        raise UnsupportedPipelineError(f"{file_paths[-1]!r} is a second file")
    if file_paths and "$" in file_paths[0]:
        raise UnsupportedPipelineError(f"{file_paths[0]!r} contains a shell variable")
    return replace(source, path=file_paths[0]) if file_paths else source


def _create_argument_error(*words: str) -> UnsupportedPipelineError:
    return UnsupportedPipelineError(f"{' '.join(words)!r} would change the audio, or is not supported")


def _parse_time(text: str) -> float:
    if not _TIME_PATTERN.fullmatch(text):
        raise UnsupportedPipelineError(f"{text!r} is not a time in seconds or hh:mm:ss")
    return sum(float(field) * 60.0**index for index, field in enumerate(reversed(text.split(":"))))


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _parse_cat(arguments: list[str], source: AudioSource) -> AudioSource:
    return _set_input(source, arguments)


def _parse_flac(arguments: list[str], source: AudioSource) -> AudioSource:
    for option in filter(_is_option, arguments):
        if not re.fullmatch(r"-[cdsfF]+|--(decode|stdout|silent|totally-silent|force)", option):
            raise _create_argument_error(option)
    return _set_input(source, [word for word in arguments if not _is_option(word)])


def _parse_sph2pipe(arguments: list[str], source: AudioSource) -> AudioSource:
    while arguments:
        match arguments:
            case ["-p", *remaining] | ["-f", _, *remaining]:
                pass
            case ["-c", "1" | "2" as channel, *remaining]:
                source = source.select_channel(int(channel) - 1)
            case ["-t", span, *remaining]:
                start, _, end = span.partition(":")
                source = source.crop_span(_parse_time(start or "0"), _parse_time(end) if end else None)
            case [path, *remaining] if not _is_option(path):
                source = _set_input(source, [path])
            case _:
                raise _create_argument_error(arguments[0])
        arguments = remaining
    return source


def _parse_sox(arguments: list[str], source: AudioSource) -> AudioSource:
    """Parse `sox [options] INPUT [options] OUTPUT [effects]`."""
    paths: list[str] = []
    while len(paths) < 2:
        word = arguments.pop(0)
        if not _is_option(word):
            paths.append(word)
        elif option := re.fullmatch(r"(-[trbec])(.*)|(--(?:type|rate|bits|encoding|channels))=?(.*)", word):
            value = option[2] or option[4] or arguments.pop(0)
            letter = word.lstrip("-")[0]
            # Before the input, these override its header.
            if not paths and (letter == "r" or _RAW_FORMAT_PATTERN.fullmatch(value)):
                raise _create_argument_error(option[1] or option[3], value)
        elif not re.fullmatch(r"-[RDGqs]|-V\d?|--(ignore-length|no-dither|guard)", word):
            raise _create_argument_error(word)
    if paths[1] not in _STANDARD_STREAMS:
        raise UnsupportedPipelineError(f"{paths[1]!r} is a second file")
    return _apply_sox_effects(arguments, _set_input(source, paths))


def _apply_sox_effects(words: list[str], source: AudioSource) -> AudioSource:
    # An effect is a name and the following words that do not start with a letter.
    for name, *parameters in map(str.split, re.split(r" (?=[a-z])", " ".join(words)) if words else []):
        match name, parameters:
            case ("rate" | "dither", _) | ("channels", ["1"]) | ("remix", ["-"]) | ("speed", ["1" | "1.0"]):
                pass
            case "remix", [channel] if re.fullmatch("[1-9][0-9]?", channel):
                source = source.select_channel(int(channel) - 1)
            case "trim", [start]:
                source = source.crop_span(_parse_time(start), None)
            case "trim", [start, end] if end.startswith("="):
                source = source.crop_span(_parse_time(start), _parse_time(end[1:]))
            case "trim", [start, duration]:
                source = source.crop_span(_parse_time(start), _parse_time(start) + _parse_time(duration))
            case _:
                raise _create_argument_error(name, *parameters)
    return source


def _parse_ffmpeg(arguments: list[str], source: AudioSource) -> AudioSource:
    """Parse `ffmpeg [options] -i INPUT [options] OUTPUT`. Each group of options cuts the result of the one before."""
    times: dict[str, float] = {}
    has_input = False
    while arguments:
        match arguments:
            case ["-ss" | "-t" | "-to" as option, time, *remaining]:
                times[option] = _parse_time(time)
            case ["-i", path, *remaining]:
                source = _crop_ffmpeg_span(_set_input(source, [path]), times)
                times = {}
                has_input = True
            case ["-map_channel" | "-af" as option, value, *remaining]:
                if not (channel := re.fullmatch(r"(?:0\.0\.|pan=(?:mono|1c)\|c0=c)([0-9]{1,2})", value)):
                    raise _create_argument_error(option, value)
                source = source.select_channel(int(channel[1]))
            case ["-f", value, *remaining] if has_input or not _RAW_FORMAT_PATTERN.fullmatch(value):
                pass
            case ["-ar" | "-ac" | "-ab" | "-b:a" | "-acodec" | "-c:a" | "-sample_fmt", _, *remaining] if has_input:
                pass
            case ["-v" | "-loglevel" | "-threads", _, *remaining]:
                pass
            case ["-y" | "-vn" | "-nostdin" | "-nostats" | "-hide_banner" | "-bitexact", *remaining]:
                pass
            case [word, *remaining] if word in _STANDARD_STREAMS:
                pass
            case _:
                raise _create_argument_error(arguments[0])
        arguments = remaining
    return _crop_ffmpeg_span(source, times)


def _crop_ffmpeg_span(source: AudioSource, times: dict[str, float]) -> AudioSource:
    start = times.get("-ss", 0.0)
    return source.crop_span(start, start + times["-t"] if "-t" in times else times.get("-to"))


_COMMAND_PARSERS: dict[str, Callable[[list[str], AudioSource], AudioSource]] = {
    "cat": _parse_cat,
    "ffmpeg": _parse_ffmpeg,
    "flac": _parse_flac,
    "sox": _parse_sox,
    "sph2pipe": _parse_sph2pipe,
}

"""The Python interface for prediction on recordings, streams and texts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Waveform
from voxrepro.data.text_normalization import validate_sentence
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.cues import build_cues
from voxrepro.runtime.results import Prediction, RecognitionResult, RecognizerBackend
from voxrepro.runtime.segmentation import split_at_pauses
from voxrepro.runtime.segmenters import CommandSegmenter, Segmenter, summarize_commands
from voxrepro.runtime.sources import AudioSource, expand_directories, get_source_name, is_single_source, load_waveform
from voxrepro.runtime.stream import DEFAULT_PAUSE_SECONDS, Stream
from voxrepro.runtime.voice_activity import ScoredAudio
from voxrepro.utils.errors import UserError

MAX_TRANSCRIBED_SECONDS = 6 * 3600.0  # the limit on a recording, for any model
MAX_UNTRIMMED_SECONDS = 600.0  # of a command with the silence around it, for a model that trims that
MAX_NBEST = 100
# predict_many reads recordings up to either limit, and then decodes them.
_MAX_BUFFERED_SECONDS = 600
_CPU_BATCH_SIZE = 32
_GPU_BATCH_SIZE = 128
_MIN_SEGMENT_LIMIT_SECONDS = 2.0  # the lower bound on the maximum duration of a segment
_LONG_RECORDING_FACTOR = 2  # times `max_training_seconds`; a decoder's accuracy degrades on longer inputs


class _Recording(NamedTuple):
    file: str | None  # None for an input without a name
    waveform: Waveform  # empty if there is an error
    error_message: str | None = None
    # The (start, end) samples of a long recording's segments. An SLU model's are found later, and this is empty.
    segment_spans: list[tuple[int, int]] | None = None

    def list_waveforms(self) -> list[Waveform]:
        """Return the waveforms to decode."""
        if self.segment_spans is not None:
            return [self.waveform[start:end] for start, end in self.segment_spans]
        return [] if self.error_message else [self.waveform]


class Predictor:
    """A loaded model, as `voxrepro.load` returns it. A prediction is a dictionary that is serializable as JSON."""

    def __init__(self, recognizer: RecognizerBackend, calibration: Calibration) -> None:
        self._recognizer = recognizer
        self._calibration = calibration
        self.takes_text = recognizer.takes_text
        self.is_transcriber = recognizer.is_transcriber
        self.device = recognizer.device
        self._max_segment_seconds = max(recognizer.max_training_seconds, _MIN_SEGMENT_LIMIT_SECONDS)

    def predict(self, source: AudioSource, sample_rate: int = SAMPLE_RATE, nbest: int = 1) -> Prediction:
        """Return the prediction for a recording. That of several commands has one of `segments` for each.

        `source` is a path, the bytes of an audio file, an open binary file, a Hugging Face audio dictionary, or
        samples of shape (frames,) or (frames, channels) at `sample_rate`.
        For a text model, a string is the input text itself. An invalid input raises UserError.
        """
        if self.takes_text and isinstance(source, str):
            validate_sentence(source, "The text")
            return self.predict_texts([source], nbest)[0]
        self._validate_request(nbest, is_text=False)
        [prediction] = self._predict_recordings([self._load_recording(source, sample_rate)], nbest)
        if "error" in prediction:
            raise UserError(prediction["error"])
        return prediction

    def predict_many(
        self,
        sources: Iterable[AudioSource],
        sample_rate: int = SAMPLE_RATE,
        nbest: int = 1,
        *,
        with_cues: bool = False,
        batch_size: int | None = None,
    ) -> Iterator[Prediction]:
        """Yield a prediction for each input of `predict`, and for each audio file in a directory, in order.

        The first input is decoded alone, and then batches double up to `batch_size`. With 1, no input is read ahead.
        The prediction of an unreadable input has the key `error`. `with_cues` adds a transcriber's subtitles, `cues`.
        """
        self._validate_request(nbest, is_text=False)
        if with_cues and not self.is_transcriber:
            raise UserError("with_cues=True is for transcripts, and this model predicts semantics. Omit it.")
        if isinstance(sources, np.ndarray) or hasattr(sources, "is_floating_point"):
            raise UserError(
                "predict_many needs a list, but sources is an array. Use predict() for one recording, or list(array) "
                "for one recording per row."
            )
        if batch_size is None:
            batch_size = _CPU_BATCH_SIZE if str(self.device) == "cpu" else _GPU_BATCH_SIZE
        if batch_size < 1:
            raise UserError(f"batch_size={batch_size} is out of range. Use 1 or more.")
        recordings: list[_Recording] = []
        next_batch_size = 1
        for source in expand_directories([sources] if is_single_source(sources) else sources):
            try:
                recordings.append(self._load_recording(source, sample_rate))
            except UserError as error:
                recordings.append(_Recording(get_source_name(source), np.empty(0, np.float32), str(error)))
            buffered_seconds = sum(len(recording.waveform) for recording in recordings) / SAMPLE_RATE
            if len(recordings) >= next_batch_size or buffered_seconds > _MAX_BUFFERED_SECONDS:
                yield from self._predict_recordings(recordings, nbest, with_cues)
                recordings = []
                next_batch_size = min(2 * next_batch_size, batch_size)
        yield from self._predict_recordings(recordings, nbest, with_cues)

    def create_stream(
        self, sample_rate: int = SAMPLE_RATE, nbest: int = 1, *, pause_seconds: float = DEFAULT_PAUSE_SECONDS
    ) -> Stream:
        """Return a stream for live audio at `sample_rate`, in which `pause_seconds` of silence end a command."""
        self._validate_request(nbest, is_text=False)
        predict_waveforms = partial(self._predict_waveforms, nbest=nbest)
        if self.is_transcriber:
            segmenter = Segmenter(ScoredAudio(), predict_waveforms, _LONG_RECORDING_FACTOR * self._max_segment_seconds)
        else:
            segmenter = CommandSegmenter(ScoredAudio(), predict_waveforms)
        return Stream(segmenter, sample_rate, pause_seconds)

    def predict_texts(self, texts: Iterable[str], nbest: int = 1) -> list[Prediction]:
        """Return a prediction for each text, in order.

        They are decoded in batches. The prediction of a text that is empty or too long has the key `error`.
        """
        self._validate_request(nbest, is_text=True)
        texts_and_errors = [(text, _find_text_error(text)) for text in ([texts] if isinstance(texts, str) else texts)]
        valid_texts = [text for text, error_message in texts_and_errors if not error_message]
        nbest_lists = iter(self._recognizer.recognize_texts(valid_texts, nbest))
        predictions = []
        for text, error_message in texts_and_errors:
            fields = {"error": error_message} if error_message else self._serialize_results(next(nbest_lists), nbest)
            predictions.append({"file": None, **fields, "sentence": text})
        return predictions

    def _validate_request(self, nbest: int, is_text: bool) -> None:
        if self.takes_text and not is_text:
            raise UserError('This model takes text, not audio. Pass the text with --text "…", or as a string.')
        if is_text and not self.takes_text:
            raise UserError("This model takes audio, not text. Pass audio files.")
        if not 1 <= nbest <= MAX_NBEST:
            raise UserError(f"nbest={nbest} is out of range. Use a value from 1 to {MAX_NBEST}.")

    def _load_recording(self, source: AudioSource, sample_rate: int) -> _Recording:
        """Return the recording, with segments of the durations of training clips if it is a long one to transcribe."""
        file = get_source_name(source)
        waveform = load_waveform(source, sample_rate, MAX_TRANSCRIBED_SECONDS)
        is_transcriber = self._recognizer.is_transcriber
        conditioner = self._recognizer.conditioner
        max_seconds = MAX_SECONDS
        if is_transcriber:
            max_seconds = min(_LONG_RECORDING_FACTOR * self._max_segment_seconds, MAX_SECONDS)
        start, end = 0, len(waveform)
        if conditioner and max_seconds < end / SAMPLE_RATE <= MAX_UNTRIMMED_SECONDS:
            start, end = conditioner.find_speech_span(waveform)
        if end - start <= max_seconds * SAMPLE_RATE:
            return _Recording(file, waveform)
        if not is_transcriber:
            return _Recording(file, waveform, segment_spans=[])
        if not conditioner:
            return _Recording(file, waveform, segment_spans=split_at_pauses(waveform, self._max_segment_seconds))
        # Each segment is normalized by itself, so one with only faint background must be dropped here.
        speech = waveform[start:end] - waveform[start:end].mean()
        spans = split_at_pauses(speech, self._max_segment_seconds, conditioner.range_db)
        return _Recording(file, waveform, segment_spans=[(start + first, start + last) for first, last in spans])

    def _predict_recordings(
        self, recordings: list[_Recording], nbest: int, with_cues: bool = False
    ) -> list[Prediction]:
        """Return a prediction for each recording. The segments of all recordings are batched together."""
        waveforms = [waveform for recording in recordings for waveform in recording.list_waveforms()]
        segment_fields = iter(self._predict_waveforms(waveforms, nbest))
        predictions = []
        for recording in recordings:
            if recording.error_message:
                fields: Prediction = {"error": recording.error_message}
            elif not self.is_transcriber:
                whole_fields = next(segment_fields) if recording.segment_spans is None else None
                fields = self._predict_commands(recording, whole_fields, nbest)
            elif recording.segment_spans is not None:
                segments = [
                    {"start": start / SAMPLE_RATE, "end": end / SAMPLE_RATE, **next(segment_fields)}
                    for start, end in recording.segment_spans
                ]
                fields = _merge_segments(segments)
            else:
                fields = next(segment_fields)
            if with_cues and not recording.error_message:
                fields["cues"] = [
                    cue._asdict()
                    for segment, waveform in zip(
                        fields.get("segments", [fields]), recording.list_waveforms(), strict=True
                    )
                    for cue in build_cues(segment["text"], waveform, segment.get("start", 0.0))
                ]
            predictions.append({"file": recording.file, **fields})
        return predictions

    def _predict_commands(self, recording: _Recording, whole_fields: Prediction | None, nbest: int) -> Prediction:
        """Return the fields for an SLU model. `whole_fields` are those of the recording as one command, if it fits."""
        audio = ScoredAudio.create_from_recording(recording.waveform)
        speech_spans = audio.find_speech_spans()
        segmenter = CommandSegmenter(audio, partial(self._predict_waveforms, nbest=nbest))
        if whole_fields and speech_spans:
            segmenter.predictions[speech_spans[0].join_span(speech_spans[-1])] = whole_fields
        segments = segmenter.predict_segments(segmenter.find_segments(speech_spans))
        if len(segments) > 1:
            return summarize_commands(segments, whole_fields) | {"segments": segments}
        if whole_fields:
            return whole_fields
        if segments:
            return {key: value for key, value in segments[0].items() if key not in ("start", "end")}
        return {
            "error": f"{recording.file or 'The input'} lasts {len(recording.waveform) / SAMPLE_RATE:.1f} s and has no "
            f"command. Without one, the limit is {MAX_SECONDS:g} s of sound. Check the recording, or cut it."
        }

    def _predict_waveforms(self, waveforms: Sequence[Waveform], nbest: int) -> list[Prediction]:
        nbest_lists = self._recognizer.recognize_waveforms(waveforms, nbest)
        return [self._serialize_results(results, nbest) for results in nbest_lists]

    def _serialize_results(self, results: list[RecognitionResult], nbest: int) -> Prediction:
        """Return the fields of the best result, with the other results as `alternatives` if `nbest` is above 1."""
        best, *alternatives = (result.serialize_fields(self._calibration) for result in results)
        return best | ({"alternatives": alternatives} if nbest > 1 else {})


def _merge_segments(segments: list[Prediction]) -> Prediction:
    """Return the joined transcript. Its confidence is the mean over the segments, weighted by their word counts."""
    weights = [max(len(segment["text"].split()), 1) for segment in segments]
    weighted_sum = sum(weight * segment["confidence"] for weight, segment in zip(weights, segments, strict=True))
    confidence = weighted_sum / max(sum(weights), 1)
    text = " ".join(segment["text"] for segment in segments if segment["text"])
    return {"text": text, "confidence": round(confidence, 4), "segments": segments}


def _find_text_error(text: object) -> str | None:
    """Return the error message for an invalid text, and None for a valid one."""
    try:
        validate_sentence(text if isinstance(text, str) else "", "The text")
    except UserError as error:
        return str(error)
    return None

"""Fitting a model's confidence: the statistics of its training embeddings, and the calibration on validation data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.data.semantics import Semantics
from voxrepro.datasets.utterances import CLEAN_VIEW, AudioDataset
from voxrepro.inference.batch_mapping import map_dataset
from voxrepro.inference.outliers import generate_non_speech, generate_nonsense_texts
from voxrepro.inference.perturbed_datasets import CorruptedDataset, is_reversed_copy
from voxrepro.inference.recognizer import Recognizer
from voxrepro.inference.split_decoding import build_dataset
from voxrepro.nn.core.padded import Padded
from voxrepro.runtime.calibration import Calibration, Example, LogisticModel
from voxrepro.runtime.domain import DomainModel
from voxrepro.runtime.prediction_files import DecodedSplit
from voxrepro.runtime.recognizer import SILENCE_HYPOTHESIS
from voxrepro.runtime.results import RecognitionResult
from voxrepro.scoring.task import Task

# How many training utterances of each intent are embedded.
_TEXTS_PER_INTENT = 1000
_MIN_CLIPS_PER_INTENT = 30
_MIN_CLIP_COUNT = 300  # over all intents
_MAX_CORRUPTED_CLIP_COUNT = 100
# The generated examples together weigh as much as the larger of these, and never more than the validation data.
_MIN_GENERATED_WEIGHT = 30
_GENERATED_WEIGHT_FRACTION = 0.05  # of the validation utterances
# The weight of each validation utterance's copy that simulates an unknown intent. More ranks unknown requests lower,
# and separates the errors on known ones less well.
_UNKNOWN_WEIGHT = 0.5
_UNKNOWN_WEIGHT_FOR_INTENT = 0.15


class _LabeledResult(NamedTuple):
    result: RecognitionResult
    accuracy: float = 0.0
    reference: Semantics | None = None  # None if the input has no correct intent or slot
    weight: float = 1.0


def fit_domain_model(recognizer: Recognizer, data: RecipeData) -> DomainModel:
    """Return the statistics of a sample of the training split."""
    utterances_by_intent: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in data.load_utterances("train"):
        utterances_by_intent[utterance.intent].append(utterance)
    clip_count = max(_MIN_CLIPS_PER_INTENT, _MIN_CLIP_COUNT // len(utterances_by_intent))
    max_count = _TEXTS_PER_INTENT if recognizer.takes_text else clip_count
    samples = [sample for group in utterances_by_intent.values() for sample in _sample_evenly(group, max_count)]

    def compute_batch_embeddings(inputs: Padded, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return list(recognizer.compute_embeddings(inputs, [utterance.text for utterance in utterances]))

    dataset = build_dataset(recognizer, data, samples)
    embeddings = map_dataset(recognizer, dataset, compute_batch_embeddings, "Embedding training data")
    return DomainModel.fit_statistics(np.stack(embeddings), [sample.intent for sample in samples])


def fit_calibration(recognizer: Recognizer, data: RecipeData, task: Task, valid_results: DecodedSplit) -> Calibration:
    """Return the fit to the validation results and to generated inputs, which supply errors even if those have none."""
    labeled = [_label_result(task, utterance, result) for utterance, result in valid_results]
    generated = _decode_generated_inputs(recognizer, data, task, [utterance for utterance, _ in valid_results])
    valid_count = len(labeled)
    total_weight = max(min(_MIN_GENERATED_WEIGHT, valid_count), _GENERATED_WEIGHT_FRACTION * valid_count)
    labeled += [each._replace(weight=min(total_weight / len(generated), 1)) for each in generated]

    examples = [Example(result.get_evidence(), accuracy, weight) for result, accuracy, _, weight in labeled]
    if recognizer.is_transcriber:
        searched = [example for example in examples if example.evidence.log_score != SILENCE_HYPOTHESIS.log_score]
        return Calibration.fit_parameters(searched or examples)
    calibration = Calibration.fit_parameters(examples, _simulate_unknown(examples[:valid_count], _UNKNOWN_WEIGHT))
    intent_examples = []
    slot_examples = []
    for result, _, reference, weight in labeled:
        assert isinstance(result.output, Semantics)
        intent, entities = result.output.fold_fillers()
        is_correct = reference is not None and intent == reference.intent
        intent_examples.append(Example(result.get_evidence(result.margins[0]), is_correct, weight))
        for entity, margin in zip(entities, result.margins[1:], strict=True):
            is_correct = reference is not None and entity in reference.entities
            slot_examples.append(Example(result.get_evidence(margin), is_correct, weight))
    unknown_examples = _simulate_unknown(intent_examples[:valid_count], _UNKNOWN_WEIGHT_FOR_INTENT)
    intent_model = LogisticModel.fit_parameters(intent_examples, unknown_examples)
    has_correct_slot = any(example.accuracy for example in slot_examples)
    slot_model = LogisticModel.fit_parameters(slot_examples) if has_correct_slot else None
    return calibration.model_copy(update={"intent": intent_model, "slot": slot_model})


def _decode_generated_inputs(
    recognizer: Recognizer, data: RecipeData, task: Task, utterances: Sequence[Utterance]
) -> list[_LabeledResult]:
    """Return the results for nonsense texts, or for sounds without speech and for corrupted copies of `utterances`."""
    if recognizer.takes_text:
        texts = generate_nonsense_texts([utterance.text for utterance in utterances])
        return [_LabeledResult(result) for [result] in recognizer.recognize_texts(texts)]
    clips = _sample_evenly(utterances, _MAX_CORRUPTED_CLIP_COUNT)
    dataset = CorruptedDataset(AudioDataset(clips, data.corpus.audio_directory))
    waveforms = [dataset.load_view(index, CLEAN_VIEW).numpy() for index in range(len(clips))]
    labeled = [_LabeledResult(result) for [result] in recognizer.recognize_waveforms(generate_non_speech())]
    labeled = [each for each in labeled if each.result.output != ""]  # an empty transcript is not an error
    for index, [result] in enumerate(recognizer.recognize_waveforms(waveforms)):
        labeled_result = _label_result(task, clips[index], result)
        # Reversed speech stands for an unrelated sentence, whose intent is wrong even if the model has only one.
        is_unrelated = is_reversed_copy(index) and not recognizer.is_transcriber
        labeled.append(_LabeledResult(result) if is_unrelated else labeled_result)
    return labeled


def _label_result(task: Task, utterance: Utterance, result: RecognitionResult) -> _LabeledResult:
    accuracy = task.compute_accuracy((utterance, result.output))
    return _LabeledResult(result, accuracy, utterance.semantics.fold_fillers())


def _simulate_unknown(examples: Iterable[Example], weight: float) -> list[Example]:
    """Return a wrong copy of each example, as it would score if its intent were not in the training data."""
    return [
        Example(evidence._replace(domain=domain._replace(similarity=domain.second_similarity)), 0, weight)
        for evidence, _, _ in examples
        if (domain := evidence.domain) and domain.second_similarity < domain.similarity
    ]


def _sample_evenly(utterances: Sequence[Utterance], max_count: int) -> list[Utterance]:
    count = min(len(utterances), max_count)
    return [utterances[index * len(utterances) // count] for index in range(count)]

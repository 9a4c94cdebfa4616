"""Checks for data leakage from the test set into the training data."""

import logging

from voxrepro.data.manifest import UNSEEN
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.data.provenance import MAX_LEAKED_SENTENCE_FRACTION
from voxrepro.data.text_normalization import normalize_sentence
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)


def check_noise_leakage(data: RecipeData, recipe_name: str) -> None:
    """Raise UserError if a clip of the test noise has the same samples as a clip of the augmentation noise."""
    if not (data.noise and data.test_noise):
        return
    training_checksums = {clip.checksum for clip in data.noise.read_split("train")}
    if leaked_ids := [clip.id for clip in data.test_noise.read_split("train") if clip.checksum in training_checksums]:
        raise UserError(
            f"test_noise clip {leaked_ids[0]!r} has the same checksum as a clip in noise={data.noise.name!r} (data "
            f"leakage). Use a disjoint noise set: voxrepro add {recipe_name} --test-noise PATH"
        )


def check_cascade_leakage(data: RecipeData, text_data: RecipeData, text_recipe_name: str) -> None:
    """Raise UserError if over 5% of the test sentences leak into the text model's training split, and warn of fewer.

    A sentence that is also in the speech model's training split does not count as leaked.
    """
    training_sentences = {normalize_sentence(utterance.text) for utterance in text_data.load_utterances("train")}
    test_utterances = data.load_utterances("test")
    unseen_texts = [utterance.text for utterance in test_utterances if UNSEEN in utterance.subsets]
    if leaked_texts := [text for text in unseen_texts if normalize_sentence(text) in training_sentences]:
        message = (
            f"{text_recipe_name} was trained on {len(leaked_texts)} of the {len(test_utterances)} test sentences (data "
            f"leakage), such as {leaked_texts[0]!r}"
        )
        if len(leaked_texts) > MAX_LEAKED_SENTENCE_FRACTION * len(test_utterances):
            raise UserError(f"{message}. In its table, set their split to test.")
        log.warning("%s.", message)

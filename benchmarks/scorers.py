"""Ablate the beam search's scorers on the validation split: python -m benchmarks.scorers RECIPE

RECIPE must be trained, and have an attention decoder, a CTC head and a language model.
"""

import sys
from collections.abc import Mapping

from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.scoring.factory import create_task
from voxrepro.workspace.layout import Workspace

_DECODER_ONLY = {"ctc_weight": 0, "lm_weight": 0, "length_normalize": True}
_DECODE_OVERRIDES: dict[str, Mapping[str, object]] = {
    "the decoder alone": _DECODER_ONLY,
    "and the end threshold": _DECODER_ONLY | {"end_threshold": 1.5},
    "and coverage": _DECODER_ONLY | {"coverage_weight": 1.8},
    "and the shift limit": _DECODER_ONLY | {"max_attention_shift": 40},
    "and temperature": _DECODER_ONLY | {"temperature": 1.25},
    "and the language model": _DECODER_ONLY | {"lm_weight": 0.3},
    "the preset": {},
    **{f"with ctc_weight {weight}": {"ctc_weight": weight} for weight in (0.3, 0.5, 0.8, 0.95)},
    **{f"with lm_weight {weight}": {"lm_weight": weight} for weight in (0, 0.15, 0.3, 0.5)},
    "with length_normalize": {"length_normalize": True},
    "with coverage": {"coverage_weight": 1.8},
    "with the shift limit": {"max_attention_shift": 40},
    **{f"with beam {beam}": {"beam": beam} for beam in (1, 80)},
}


def main(recipe_name: str) -> None:
    recipe = Workspace().get_recipe(recipe_name)
    task = create_task(recipe.settings.data.target, recipe.corpus.facts)
    utterances = recipe.data.load_utterances("valid")
    waveforms = [utterance.read_waveform(recipe.corpus.audio_directory) for utterance in utterances]
    for label, overrides in _DECODE_OVERRIDES.items():
        config = DecodeConfig(**{**recipe.settings.decode, **overrides})
        nbest_lists = Recognizer.load_directory(recipe.model_directory, config).recognize_waveforms(waveforms)
        pairs = [(utterance, result.output) for utterance, [result] in zip(utterances, nbest_lists, strict=True)]
        metrics = task.compute_metrics(pairs)
        print(f"{label:<26} {metrics[task.headline_metrics[0]]:.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

"""Initializing a frontend from that of a trained model."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor

from voxrepro.nn.core.weights_io import load_network, read_network_config
from voxrepro.nn.frontends.char_ngrams import CharNgramSpec
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.frontend import Frontend, FrontendSpec
from voxrepro.utils.errors import UserError


class VocabularyMapping(NamedTuple):
    """The indices, in a target and a source vocabulary, of the symbols that both contain."""

    target_indices: Tensor
    source_indices: Tensor

    @classmethod
    def match_symbols(cls, target: Sequence[Hashable], source: Sequence[Hashable]) -> "VocabularyMapping":
        source_indices = {symbol: index for index, symbol in enumerate(source)}
        pairs = [(index, source_indices[symbol]) for index, symbol in enumerate(target) if symbol in source_indices]
        return cls(*torch.tensor(pairs).T)


class _PartialModelConfig(BaseModel):
    """A model's config.json, with every key but `frontend` ignored."""

    frontend: FrontendSpec


def transfer_frontend_weights(target: Frontend, model_directory: Path, sample_rate: int | None = None) -> Frontend:
    """Return a frontend like `target` with the weights of the model in `model_directory`.

    The model's mel filters are retained, and its n-gram units are added to those of `target`. `sample_rate` is
    `frontend.rate`, if the recipe sets it.
    """
    source_spec = read_network_config(model_directory, _PartialModelConfig).frontend
    source = load_network(model_directory, lambda: Frontend(source_spec), prefix="frontend.")
    source_state = source.state_dict()
    match target.spec.network, source_spec.network:
        case FbankConfig() as target_fbank, FbankConfig() as source_fbank if target_fbank.mels == source_fbank.mels:
            if sample_rate not in (None, source_fbank.rate):
                raise create_mismatch_error(str(model_directory), "frontend.rate")
            return source
        case CharNgramSpec() as target_ngrams, CharNgramSpec() as source_ngrams:
            if target_ngrams.embedding != source_ngrams.embedding:
                raise create_mismatch_error(str(model_directory), "frontend")
            units = list(dict.fromkeys([*target_ngrams.units, *source_ngrams.units]))
            merged_ngrams = target_ngrams.model_copy(update={"units": units})
            target = Frontend(target.spec.model_copy(update={"network": merged_ngrams}))
            mapping = VocabularyMapping.match_symbols(["", *units], ["", *source_ngrams.units])  # "" is the padding
            [(name, embeddings)] = target.state_dict().items()
            source_embeddings = source_state[name][mapping.source_indices]
            source_state = {name: embeddings.index_copy(0, mapping.target_indices, source_embeddings)}
    has_same_shapes = _get_shapes(target.state_dict()) == _get_shapes(source_state)
    has_same_tokenizer = getattr(target.spec.network, "pieces", None) == getattr(source_spec.network, "pieces", None)
    if not (has_same_shapes and has_same_tokenizer and target.spec.pool == source_spec.pool):
        raise create_mismatch_error(str(model_directory), "frontend")
    target.load_state_dict(source_state)
    return target


def create_mismatch_error(source_name: str, section: str) -> UserError:
    return UserError(
        f"The recipe's {section} does not match that of its start.model, {source_name}. Use the --like and --preset "
        "that this model was trained with; its config.json has the sizes."
    )


def _get_shapes(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}

"""Transfer learning: initializing a model from a trained one whose vocabulary may differ.

Weights that are indexed by token are matched by the token's symbol. A new token keeps its random initialization.
"""

import torch
from torch import Tensor

from voxrepro.nn.frontends.weight_transfer import VocabularyMapping, create_mismatch_error
from voxrepro.nn.model_io import ModelBundle

# The prefixes of the weights that are indexed by token: in their first dimension, and in their first two.
_TOKEN_INDEXED_PREFIXES = ("decoder.embedding.", "decoder.output.", "decoder.intent.", "decoder.tag.", "ctc.")
_TOKEN_PAIR_INDEXED_PREFIXES = ("decoder.after_token", "decoder.under_intent")
_HEAD_PREFIXES = ("decoder.", "ctc.")


def transfer_model_weights(target: ModelBundle, source: ModelBundle, source_name: str) -> int:
    """Copy all weights but the frontend's from `source` to `target`, and return the number of tokens that they share.

    A head that either model lacks is skipped. Any other difference in the architecture is a UserError.
    """
    target_indices, source_indices = VocabularyMapping.match_symbols(
        target.tokenizer.get_vocabulary(), source.tokenizer.get_vocabulary()
    )
    target_state = target.model.state_dict()  # shares its memory with the model
    source_state = source.model.state_dict()
    unshared_heads = [
        prefix
        for prefix in _HEAD_PREFIXES
        if not (_has_prefix(target_state, prefix) and _has_prefix(source_state, prefix))
    ]
    target_state = _drop_weights(target_state, ("frontend.", *unshared_heads))
    source_state = _drop_weights(source_state, ("frontend.", *unshared_heads))
    mismatches = _get_non_vocabulary_shapes(target_state) ^ _get_non_vocabulary_shapes(source_state)
    if mismatches:
        module_name = min(name for name, _ in mismatches).partition(".")[0]
        setting = "normalize" if module_name == "normalizer" else module_name
        raise create_mismatch_error(source_name, f"model.{setting}")

    for name, weight in target_state.items():
        source_weight = source_state[name]
        if name.startswith(_TOKEN_PAIR_INDEXED_PREFIXES):
            weight[target_indices[:, None], target_indices] = source_weight[source_indices[:, None], source_indices]
        elif name.startswith(_TOKEN_INDEXED_PREFIXES):
            weight[target_indices] = source_weight[source_indices]
        else:
            weight.copy_(source_weight)
    target.model.has_statistics = True
    return len(target_indices)


def _has_prefix(state: dict[str, Tensor], prefix: str) -> bool:
    return any(name.startswith(prefix) for name in state)


def _drop_weights(state: dict[str, Tensor], prefixes: tuple[str, ...]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in state.items() if not name.startswith(prefixes)}


def _get_non_vocabulary_shapes(state: dict[str, Tensor]) -> set[tuple[str, torch.Size]]:
    return {(name, tensor.shape[_count_vocabulary_dimensions(name) :]) for name, tensor in state.items()}


def _count_vocabulary_dimensions(name: str) -> int:
    if name.startswith(_TOKEN_PAIR_INDEXED_PREFIXES):
        return 2
    return 1 if name.startswith(_TOKEN_INDEXED_PREFIXES) else 0

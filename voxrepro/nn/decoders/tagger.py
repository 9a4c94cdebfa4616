"""Joint intent classification and slot tagging, as a decoder: step 1 predicts the intent, and each later step a tag."""

from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.base import Decoder
from voxrepro.tokenizer.base import END

# Adam changes a weight by about lr per step, and the transition tables have to reach the magnitude of logits.
_TRANSITION_SCALE = 3.0


class TaggerConfig(Config):
    """The settings of `model.decoder` with `kind: tagger`."""

    kind: Literal["tagger"]
    dropout: Probability = 0.0
    intent_weight: PositiveFloat = 1.0  # in the loss, where each word's tag has weight 1

    def build_module(self, encoder_size: int, vocab_size: int) -> "Tagger":
        return Tagger(self, encoder_size, vocab_size)


class Tagger(Decoder):
    """An intent classifier and slot tagger. A tag's logit sums terms for its word, the previous tag and the intent."""

    def __init__(self, config: TaggerConfig, encoder_size: int, vocab_size: int) -> None:
        super().__init__()
        self.config = config
        self.salience = nn.Linear(encoder_size, 1)  # the scores of attention pooling
        self.dropout = nn.Dropout(config.dropout)
        self.intent = nn.Linear(2 * encoder_size, vocab_size)
        self.tag = nn.Linear(encoder_size, vocab_size)
        self.after_token = nn.Parameter(torch.zeros(vocab_size, vocab_size))  # (previous token, token)
        self.under_intent = nn.Parameter(torch.zeros(vocab_size, vocab_size))  # (intent, token)

    def forward(self, encoded: Padded, previous_tokens: Tensor) -> Tensor:
        """Map the reference's previous tokens (batch, 2 + words) to logits (batch, 2 + words, vocabulary)."""
        intents = functional.pad(previous_tokens[:, 1:2].expand_as(previous_tokens[:, 1:]), (1, 0), value=END)
        word_logits = self.compute_word_logits(encoded)
        # With static shapes, the words and the tokens are padded independently.
        word_logits = functional.pad(word_logits, (0, 0, 0, previous_tokens.shape[1] - word_logits.shape[1]))
        return word_logits + self.compute_history_logits(previous_tokens, intents)

    def get_loss_weights(self, targets: Padded) -> Tensor:
        """Return weights (batch, steps) that are 0 for the end token, whose position the word count determines."""
        weights = Padded(targets.data, targets.lengths - 1).compute_mask().float()
        weights[:, 0].fill_(self.config.intent_weight)
        return weights

    def compute_max_lengths(self, encoded: Padded, default_lengths: Tensor) -> Tensor:
        """Return the exact output lengths (batch,): the intent, one tag for each word, and the end token."""
        return encoded.lengths + 2

    def compute_word_logits(self, encoded: Padded) -> Tensor:
        """Return (batch, 1 + words + 1, vocabulary): the term of each step's logits that no earlier token affects."""
        is_padding = ~encoded.compute_mask()[..., None]
        weights = self.salience(encoded.data).masked_fill(is_padding, -torch.inf).softmax(dim=1)
        attention_pooled = (weights * encoded.data).sum(dim=1)
        max_pooled = encoded.data.masked_fill(is_padding, -torch.inf).amax(dim=1)
        intent_logits = self.intent(self.dropout(torch.cat([attention_pooled, max_pooled], dim=-1)))
        logits = torch.cat([intent_logits[:, None], self.tag(encoded.data)], dim=1).float()
        return functional.pad(logits, (0, 0, 0, 1))

    def compute_history_logits(self, previous_tokens: Tensor, intents: Tensor) -> Tensor:
        """Return the terms (..., vocabulary) for the previous token and the intent, which is END until it is known."""
        transition_logits = functional.embedding(previous_tokens, self.after_token)
        return _TRANSITION_SCALE * (transition_logits + functional.embedding(intents, self.under_intent))

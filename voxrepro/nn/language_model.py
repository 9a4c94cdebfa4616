"""An LSTM language model over a recipe's tokens, for shallow fusion."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.nn.layers.lstm import run_lstm
from voxrepro.nn.losses import compute_cross_entropy_losses, get_previous_tokens

# The hidden states and the cell states, each (layers, batch, hidden)
LSTMState = tuple[Tensor, Tensor]


class LanguageModelConfig(Config):
    """The settings of `language_model.network`."""

    layers: PositiveInt = 2
    hidden: PositiveInt = 2048
    embedding: PositiveInt = 128
    dropout: Probability = 0.0


class LanguageModel(TrainableModel):
    """An embedding, a stack of LSTM layers, and a linear output layer."""

    def __init__(self, config: LanguageModelConfig, vocab_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocab_size, config.embedding)
        input_sizes = [config.embedding] + [config.hidden] * (config.layers - 1)
        self.layers = nn.ModuleList(nn.LSTM(size, config.hidden, batch_first=True) for size in input_sizes)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(config.hidden, vocab_size)

    def forward(self, inputs: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        """Return the cross-entropy of each of `targets`, of shape (batch,). `inputs` is ignored."""
        hidden = self.embedding(get_previous_tokens(targets))
        for layer in self.layers:
            hidden = run_lstm(layer, self.dropout(hidden))
        logits = self.output(self.dropout(hidden))
        return compute_cross_entropy_losses(logits, targets.data, targets.compute_mask(), label_smoothing)

    def init_state(self, batch_size: int) -> LSTMState:
        zeros = self.output.weight.new_zeros(self.config.layers, batch_size, self.config.hidden)
        return zeros, zeros

    def advance_state(self, tokens: Tensor, state: LSTMState) -> tuple[Tensor, LSTMState]:
        """Return the logits (batch, vocabulary) of the tokens that follow `tokens` (batch,), and the next state."""
        hidden = self.embedding(tokens)
        hidden_states = []
        cell_states = []
        for layer, previous_hidden, previous_cell in zip(self.layers, *state, strict=True):
            hidden, cell = torch.lstm_cell(hidden, (previous_hidden, previous_cell), *layer.parameters())
            hidden_states.append(hidden)
            cell_states.append(cell)
        next_state = (torch.stack(hidden_states), torch.stack(cell_states))
        return self.output(hidden), next_state

"""Word embeddings composed of character n-grams, as in fastText, so that out-of-vocabulary words have one too."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

from voxrepro.config.base import Config, Probability, Range
from voxrepro.data.input_tokenizers import UNIT_PADDING_ID, CharNgramTokenizer, extract_units
from voxrepro.data.text_normalization import split_words
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.frontends.network import TextFrontendNetwork


class CharNgramConfig(Config):
    """The settings of `frontend` with `kind: words`. A unit is a whole word or a character n-gram."""

    kind: Literal["words"] = "words"
    letters: Range[PositiveInt] = (3, 4)  # the minimum and maximum n
    size: PositiveInt = 20_000  # the maximum number of units
    embedding: PositiveInt = 128
    dropout: Probability = 0.0  # of each of a word's units

    def learn_units(self, texts: Sequence[str]) -> "CharNgramSpec":
        word_counts = Counter(word for text in texts for word in split_words(text))
        unit_counts: Counter[str] = Counter()
        for word, count in word_counts.items():
            unit_counts.update(dict.fromkeys(extract_units(word, self.letters), count))
        return CharNgramSpec(**self.model_dump(), units=[unit for unit, _ in unit_counts.most_common(self.size)])


class CharNgramSpec(CharNgramConfig):
    """The settings and the vocabulary of units that was learned with them."""

    units: list[str]

    def build_module(self) -> "CharNgramEmbedding":
        return CharNgramEmbedding(self)


class CharNgramEmbedding(TextFrontendNetwork):
    """An embedding bag: the sum of a word's unit embeddings, divided by the square root of their number."""

    def __init__(self, spec: CharNgramSpec) -> None:
        super().__init__()
        self.spec = spec
        self.feature_dim = spec.embedding
        self.embedding = nn.EmbeddingBag(1 + len(spec.units), spec.embedding, mode="sum", padding_idx=UNIT_PADDING_ID)
        nn.init.normal_(self.embedding.weight, std=0.5)
        self.tokenizer = CharNgramTokenizer(ngram_sizes=spec.letters, units=spec.units)

    def forward(self, units: Padded) -> Padded:
        ids = units.data.flatten(0, 1)
        mask = functional.dropout((ids != UNIT_PADDING_ID).float(), self.spec.dropout, self.training) > 0
        embeddings = self.embedding(ids * mask) / mask.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
        return Padded(embeddings.unflatten(0, units.data.shape[:2]), units.lengths)

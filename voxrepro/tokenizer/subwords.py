"""Transcripts as SentencePiece subwords."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Literal, Self

from voxrepro.data.manifest import Utterance
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.sentence_pieces import SentencePieceConfig, SentencePieceTokenizer, train_sentence_pieces
from voxrepro.utils.errors import UserError


class SubwordTokenizer(SentencePieceTokenizer):
    """A tokenizer of transcripts, whose token ids are the piece ids.

    The end token takes the id of the unknown piece, which byte fallback never yields.
    """

    is_transcriber: ClassVar[bool] = True

    kind: Literal["transcripts"] = "transcripts"

    @classmethod
    def train_vocabulary(
        cls, utterances: Sequence[Utterance], lm_texts: Sequence[str], config: SentencePieceConfig
    ) -> Self:
        texts = [*(utterance.text for utterance in utterances if utterance.text), *lm_texts]
        if not texts:
            raise UserError("Every training transcript is empty. Fill in the corpus's text column.")
        tokenizer = cls(sentencepiece=train_sentence_pieces(texts, config, split_by_script=False))
        for text, utterance in {utterance.text: utterance for utterance in utterances}.items():
            if tokenizer.decode_tokens(tokenizer.encode_target(utterance)[:-1]).split() != text.split():
                raise UserError(
                    f"The text of {utterance.id} changes in a tokenization round trip. In the corpus, remove the "
                    "character U+2581 from it."
                )
        return tokenizer

    def __len__(self) -> int:
        return int(self._processor.get_piece_size())

    def encode_target(self, utterance: Utterance) -> list[int]:
        return [*self._processor.encode(" ".join(utterance.text.split())), END]

    def get_vocabulary(self) -> list[Hashable]:
        return [END, *self._list_piece_keys()]

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> str:
        return " ".join(self._processor.decode(list(tokens)).split())

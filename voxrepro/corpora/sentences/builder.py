"""Adding a user's text to a graph, with each number both in digits and in words, as a recognizer may write it."""

from functools import cache

from unicode_rbnf import RbnfEngine

from voxrepro.data.sentence_graph import MAX_ARC_COUNT, SPACE, Arc, GraphBuilder, normalize_spelling

MAX_SENTENCE_LENGTH = 600  # in characters; Whisper's decoder has 448 positions
SIZE_ERROR = (
    f"the grammar has over {MAX_ARC_COUNT:,} transitions. A list counts once for each distinct continuation, and a "
    "permutation of n parts 2^n times. Shorten those, or train a model for each group of intents."
)
_MAX_SPELLED_NUMBER = 100
_MAX_NUMBER_WORD_COUNT = 4  # as in quatre-vingt-dix-neuf


class SpellingGraphBuilder(GraphBuilder):
    """A builder for the sentences of one language. Unless it is known, numbers are spelled as in English."""

    def __init__(self, language: str | None) -> None:
        super().__init__()
        self._spellings = _list_number_spellings((language or "en").partition("-")[0])

    def add_phrase(self, text: str, target: int) -> int:
        """Return a node from which `text`, or `text` with any number in its other spelling, leads to `target`."""
        words = normalize_spelling(f"^{text}$")[1:-1].split(SPACE)  # an empty word stands for a space at an end
        nodes = {len(words): target}  # by the index of the next word
        for start in reversed(range(len(words))):
            arcs = []
            for end in range(start + 1, min(start + _MAX_NUMBER_WORD_COUNT, len(words)) + 1):
                separator = SPACE if end < len(words) else ""
                if end == start + 1:
                    arcs.append(Arc(self.add_text(words[start] + separator, nodes[end])))
                if spelling := self._spellings.get(SPACE.join(words[start:end]).lower()):
                    arcs.append(Arc(self.add_text(spelling + separator, nodes[end]), is_sampled=False))
            nodes[start] = self.add_node(arcs) if len(arcs) > 1 else arcs[0].target
        return nodes[0]


@cache
def _list_number_spellings(language: str) -> dict[str, str]:
    """Return the words of each number by its digits, and its digits by its words."""
    if language not in RbnfEngine.get_supported_languages():
        return {}
    engine = RbnfEngine.for_language(language)
    numbers = range(_MAX_SPELLED_NUMBER + 1)
    words = {str(number): normalize_spelling(engine.format_number(number).text) for number in numbers}
    return words | {text: digits for digits, text in words.items()}

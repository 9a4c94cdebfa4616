"""Whisper's tokens under a grammar of sentences: the automaton, its scorer and the parse of its output."""

import pytest
import torch
from hassil import Intents
from hassil.sample import sample_intents
from hypothesis import given, settings

from tests.utils.grammars import DOCUMENTS, HOME_GRAMMAR, build_document, build_graph
from tests.utils.pretrained_recognizers import write_whisper
from voxrepro import UserError
from voxrepro.data.manifest import Utterance
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.model_io import ModelBundle
from voxrepro.nn.pretrained_models import load_pretrained_model
from voxrepro.search.sparse_grammar import SparseGrammarScorer
from voxrepro.tokenizer import load_tokenizer, save_tokenizer, token_automaton
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer


@pytest.fixture(name="whisper", scope="module")
def load_whisper(tmp_path_factory):
    write_whisper(directory := tmp_path_factory.mktemp("whisper"), is_tunable=True)
    return load_pretrained_model(directory, "en")


def is_accepted(transitions, tokens):
    state = 0
    for token in tokens:
        if (state := transitions[state].get(token)) is None:
            return False
    return state == 0


@settings(max_examples=20)
@given(DOCUMENTS)
def test_scorer_allows_every_sentence_of_hassil_and_no_other(tmp_path_factory, whisper, document):
    graph = build_graph(tmp_path_factory.mktemp("grammar"), document)
    tokenizer = SentenceGrammarTokenizer.create_from_whisper(whisper.tokenizer, graph)
    transitions = tokenizer.compile_transitions()
    expected = {" ".join(text.split()) for _, text in sample_intents(Intents.from_dict(document))}
    assert all(is_accepted(transitions, tokenizer.encode_target(Utterance("", text=text))) for text in expected)

    scorer = SparseGrammarScorer(transitions, len(tokenizer))
    state = scorer.init_state(pad_sequences([torch.zeros(1, 1)] * 2), beam_size=4)
    steps = [torch.full((2, 4), END)]
    generator = torch.Generator().manual_seed(0)
    for _ in range(70):
        scores, state = scorer.score_tokens(state, steps[-1])
        steps.append((scores + torch.rand(scores.shape, generator=generator)).argmax(dim=-1))
    for tokens in torch.stack(steps[1:], dim=-1).flatten(0, 1).tolist():
        assert tokenizer.decode_transcript(tokens[: tokens.index(END)]).lower() in expected


def test_whispers_spellings_are_allowed_and_parsed(tmp_path, whisper):
    save_tokenizer(
        tmp_path, SentenceGrammarTokenizer(whisper=whisper.tokenizer, graph=build_graph(tmp_path, HOME_GRAMMAR))
    )
    tokenizer = load_tokenizer(tmp_path)
    transitions = tokenizer.compile_transitions()
    for text, slots in {
        " Dim by twenty-one, please?": [("level", "21")],
        " dim Tv to 25%": [("name", "TV"), ("level", "25")],
        " Heat to 0.5.": [("level", "1")],
        " Heat to 0.": [("level", "0")],
        " Heat in Living Room to -1": [("room", "living_room"), ("level", "-2")],
    }.items():
        tokens = [*whisper.tokenizer.prompt, *whisper.tokenizer.encode_text(text)]
        assert is_accepted(transitions, [*tokens, END])
        assert list(tokenizer.decode_tokens(tokens).entities) == slots


def test_random_model_answers_from_the_grammar_alone_as_in_a_batch(tmp_path, whisper):
    graph = build_graph(tmp_path, build_document("go {color}", "[a] {size} lamp"))
    tokenizer = SentenceGrammarTokenizer.create_from_whisper(whisper.tokenizer, graph)
    recognizer = Recognizer(ModelBundle(whisper.model, tokenizer), DecodeConfig(beam=3), "cpu")
    waveforms = [torch.randn(count, generator=torch.Generator().manual_seed(0)).numpy() for count in (4000, 9000)]
    for waveform, [result] in zip(waveforms, recognizer.recognize_waveforms(waveforms), strict=True):
        assert result.output == graph.parse_sentence(result.transcript)
        assert len(result.margins) == 2
        assert recognizer.recognize_waveforms([waveform])[0][0].hypothesis.tokens == result.hypothesis.tokens


def test_lists_without_spaces_between_them_are_refused_at_the_limit(tmp_path, whisper, monkeypatch):
    monkeypatch.setattr(token_automaton, "MAX_TRANSITION_COUNT", 10_000)
    graph = build_graph(tmp_path, build_document("{0..9:digit}" * 9))
    with pytest.raises(UserError, match="Put a space between adjacent lists"):
        SentenceGrammarTokenizer.create_from_whisper(whisper.tokenizer, graph)

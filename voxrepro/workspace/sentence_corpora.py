"""What `voxrepro add` does for a corpus of sentences: its synthesis settings, and presets that keep to its grammar."""

import logging
from importlib.util import find_spec
from pathlib import Path

from voxrepro.config.recipe import RecipeSettings
from voxrepro.config.synthesis import SynthesisConfig
from voxrepro.corpora import detect_format
from voxrepro.corpora.sentence_sources import is_sentence_source, read_sentence_graph
from voxrepro.synthetic.espeak import Synthesizer
from voxrepro.synthetic.piper import DEFAULT_VOICES
from voxrepro.utils.errors import UserError
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.params import NONE, PRESETS, CorpusEntry

log = logging.getLogger(__name__)

GRAMMAR_TEMPLATE = "slurp_whisper"  # a new recipe that is like this one gets the grammar presets for sentences
_GRAMMAR_UTTERANCE_COUNT = 400
_OPEN_UTTERANCE_COUNT = 2000  # for a model that learns its outputs from the speech alone


def apply_grammar_presets(workspace: Workspace, name: str, sources: list[str], columns: dict[str, str]) -> Workspace:
    """Return the workspace with the grammar presets for the new recipe `name`, if `sources` include sentences."""
    paths = map(workspace.resolve_source, sources)
    if not any(
        (format_name := detect_format(path)) and is_sentence_source(format_name, path, columns) for path in paths
    ):
        return workspace
    directory = Path(__file__).with_name("grammar_presets")
    return workspace.add_pending_files(
        {workspace.get_preset_path(name, preset): (directory / f"{preset}.yaml").read_bytes() for preset in PRESETS}
    )


def plan_synthesis(
    workspace: Workspace,
    settings: RecipeSettings,
    corpus: CorpusEntry,
    previous: SynthesisConfig | None,
    language: str | None,
) -> CorpusEntry:
    """Return `corpus` with its sentences last and with `synthesis`, if the recipe needs speech for any.

    The values of `previous` stay, since the user may have edited them.
    """
    formats = {corpus.source: corpus.format} | corpus.more_sources
    needs_speech = corpus.is_local and corpus.input == "audio" and settings.scored_target == "semantics"
    paths = {source: workspace.resolve_source(source) for source in formats}
    if previous and not all(path.exists() for path in paths.values()):
        return corpus.model_copy(update={"synthesis": previous})  # the caller reports the missing path
    sentences = [
        source
        for source, format_name in formats.items()
        if needs_speech and paths[source].exists() and is_sentence_source(format_name, paths[source], corpus.columns)
    ]
    if not sentences:
        if settings.uses_grammar:
            raise UserError(
                f"This recipe answers from a grammar, and {corpus.source} has none. Add --corpus with a HassIL file or "
                f"a table of text, or make a new recipe with --like {GRAMMAR_TEMPLATE}."
            )
        return corpus
    if settings.then:
        raise UserError(f"A cascade needs recordings, and {sentences[0]} has none. Use --like {GRAMMAR_TEMPLATE}.")
    if not settings.uses_grammar:
        log.warning(
            f"This recipe is not constrained to the grammar of {sentences[0]}. For one that is, and that does far "
            f"better on real speech, give a new name and --like {GRAMMAR_TEMPLATE}."
        )
    language = None if language == NONE else language or (previous.language if previous else None)
    graph = read_sentence_graph([(formats[source], paths[source]) for source in sentences], corpus.columns, language)
    if language and language != graph.base_language:
        raise UserError(f"{sentences[0]} states the language {graph.language}. Leave out --language, or correct it.")
    if not previous or previous.language != language:
        Synthesizer().list_accents(graph.language or graph.base_language)  # it rejects a language that eSpeak lacks
        utterance_count = _GRAMMAR_UTTERANCE_COUNT if settings.uses_grammar else _OPEN_UTTERANCE_COUNT
        voices = _select_piper_voices(graph.base_language)
        previous = SynthesisConfig(sentences=sentences, utterances=utterance_count, piper_voices=voices, seed=0)
    synthesis = previous.model_copy(update={"sentences": sentences, "language": language})
    source, *more_sources = sorted(formats, key=sentences.__contains__)
    more_formats = {other: formats[other] for other in more_sources}
    fields = {"source": source, "format": formats[source], "more_sources": more_formats, "synthesis": synthesis}
    return corpus.model_copy(update=fields)


def _select_piper_voices(language: str) -> list[str]:
    """params.yaml records the choice, so that a machine without Piper fails and does not give other speech."""
    if not find_spec("piper_tts"):
        log.info("Only eSpeak's voices are used. For neural ones too, install voxrepro[piper] before adding a recipe.")
        return []
    if language not in DEFAULT_VOICES:
        log.info(f"Only eSpeak's voices are used. List neural ones for '{language}' under piper_voices in params.yaml.")
    return DEFAULT_VOICES.get(language, [])

"""Registering a recipe: choosing and checking its preset, its corpora and the model that it starts from."""

import logging
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from voxrepro.config.initial_model import InitialModel
from voxrepro.config.model_files import TEXT_MODEL_DIRECTORY, WEIGHTS_FILE
from voxrepro.config.recipe import NAME_PATTERN, RecipeSettings
from voxrepro.corpora import get_format
from voxrepro.data.manifest import Splits
from voxrepro.tokenizer.whisper_languages import get_language_code, list_language_codes
from voxrepro.utils.errors import UserError
from voxrepro.workspace.corpus_selection import check_corpus, describe_speech_corpus, describe_test_set
from voxrepro.workspace.environment import check_workspace_format
from voxrepro.workspace.layout import LOCAL_PATHS_FILE, Recipe, Workspace
from voxrepro.workspace.output_guard import check_pending_outputs
from voxrepro.workspace.params import (
    CORPUS_ROLES,
    DOWNLOAD,
    NONE,
    PRESETS,
    SAMPLE,
    SAMPLE_SUFFIX,
    CorpusEntry,
    Preset,
    RecipeEntry,
)
from voxrepro.workspace.pinning import has_pinned_files, is_unlocated, plan_local_paths
from voxrepro.workspace.pipeline_files import build_pipeline_files
from voxrepro.workspace.preset_selection import select_preset
from voxrepro.workspace.recipe_registry import (
    TEXT_RECIPE_SUFFIX,
    move_overrides_to_presets,
    register_recipe,
    write_pending_files,
)
from voxrepro.workspace.sentence_corpora import GRAMMAR_TEMPLATE, apply_grammar_presets, plan_synthesis
from voxrepro.workspace.template import list_builtin_recipes, read_builtin_preset
from voxrepro.workspace.yaml_editing import edit_setting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecipeRequest:
    """The arguments of `voxrepro add`. None keeps the recipe's present value, or takes the default."""

    name: str
    like: str | None = None
    corpus: str | None = None
    preset: Preset | None = None
    noise: str | None = None
    rooms: str | None = None
    start: str | None = None
    test_noise: str | None = None
    then: str | None = None
    language: str | None = None  # "none" has it detected
    more_corpora: tuple[str, ...] = ()  # trained on together with `corpus`
    columns: dict[str, str] = field(default_factory=dict)
    test_sets: dict[str, str] = field(default_factory=dict)  # a path by label; "none" removes that test set
    is_text_recipe: bool = False


def add_recipe(workspace: Workspace, request: RecipeRequest) -> Recipe:
    """Add the recipe, or change the one of that name. Nothing is written unless every argument is valid."""
    check_workspace_format(workspace)
    planned = plan_recipe(*_locate_copy(workspace, request))
    check_pending_outputs(planned)
    write_pending_files(planned)
    for key in workspace.params.get_active_values().keys() - planned.params.get_active_values().keys():
        log.info(f"{key} was moved from params.yaml to the settings of the recipes that it applied to until now.")
    return Workspace(workspace.root).get_recipe(request.name)


def plan_recipe(workspace: Workspace, request: RecipeRequest) -> Workspace:
    """Return the workspace with the request's edits pending."""
    name = request.name
    previous_entry = workspace.params.recipes.get(name)
    is_new = workspace.read_file(workspace.get_preset_path(name, "quick")) is None
    workspace = _copy_missing_presets(workspace, name, request.like)
    if is_new and request.like == GRAMMAR_TEMPLATE and request.corpus:
        workspace = apply_grammar_presets(workspace, name, [request.corpus, *request.more_corpora], request.columns)
    base_entry = _find_base_entry(workspace, request)
    preset, corpus, splits = _select_preset_and_corpus(workspace, request, base_entry)
    if not (previous_entry and previous_entry.preset == preset):
        workspace = move_overrides_to_presets(workspace)
    if request.start:
        workspace = _set_initial_model(workspace, name, request.start)
    if request.language and (_has_language_setting(workspace, name, preset) or not corpus.synthesis):
        workspace = _set_language(workspace, name, request.language)
    settings = workspace.read_preset(name, preset)

    corpora = {"corpus": corpus}
    for role, source in _select_augmentation_sources(workspace, request, preset, corpus.source, base_entry).items():
        corpora[role] = CorpusEntry(format=role.removeprefix("test_"), source=source)
        check_corpus(workspace, corpora[role])
    test_sources = {
        label: workspace.get_corpus(corpus_name).entry.source
        for label, corpus_name in (base_entry.test_sets if base_entry else {}).items()
    }
    test_sets = {
        label: describe_test_set(workspace, settings, label, source, corpus, splits)
        for label, source in (test_sources | request.test_sets).items()
        if source != NONE
    }

    text_recipe = _select_text_recipe(workspace, name, settings, request.then)
    if text_recipe == name + TEXT_RECIPE_SUFFIX:
        workspace = _plan_text_recipe(workspace, replace(request, preset=preset), settings, corpus)
    workspace = register_recipe(workspace, name, preset, corpora, test_sets, text_recipe)
    for cascade, entry in workspace.params.recipes.items():
        if entry.text_recipe == name and not request.is_text_recipe:  # its pipeline names this recipe's corpus
            workspace = workspace.add_pending_files(build_pipeline_files(workspace, [workspace.get_recipe(cascade)]))
    return workspace


def _locate_copy(workspace: Workspace, request: RecipeRequest) -> tuple[Workspace, RecipeRequest]:
    """Take --corpus for this machine's path, if it has the pinned files of a corpus that was never on this machine."""
    if (
        request.corpus
        and (entry := workspace.params.recipes.get(request.name))
        and entry.corpus in workspace.corpus_entries
    ):
        corpus = workspace.get_corpus(entry.corpus)
        paths = [request.corpus, *request.more_corpora]
        if is_unlocated(workspace, corpus) and len(paths) == len(corpus.source_paths):
            located = plan_local_paths(workspace, corpus, paths)
            if has_pinned_files(located, located.get_corpus(corpus.name)):
                log.info(f"{request.corpus} is a copy of {corpus.entry.source}, so its path is in {LOCAL_PATHS_FILE}.")
                return located, replace(request, corpus=None, more_corpora=())
    return workspace, request


def _find_base_entry(workspace: Workspace, request: RecipeRequest) -> RecipeEntry | None:
    """Return the entry whose corpora stay: the recipe's own, or without --corpus that of the recipe that it is like."""
    recipes = workspace.params.recipes
    if request.name in recipes or request.corpus or not request.like:
        return recipes.get(request.name)
    if request.like not in recipes and request.start not in (None, NONE):
        raise UserError(f"{request.like} is not in use, so it has no corpus for {request.name} to keep. Add --corpus.")
    return recipes.get(request.like)


def _select_preset_and_corpus(
    workspace: Workspace, request: RecipeRequest, base_entry: RecipeEntry | None
) -> tuple[Preset, CorpusEntry, Splits]:
    base_corpus = workspace.corpus_entries.get(base_entry.corpus) if base_entry else None
    sources = base_corpus.sources if base_corpus else [SAMPLE]
    columns = base_corpus.columns if base_corpus else {}
    if request.corpus:
        has_moved = request.corpus not in (SAMPLE, DOWNLOAD) and not workspace.resolve_source(sources[0]).exists()
        columns = columns if has_moved or request.corpus == sources[0] else {}
        sources = [request.corpus, *request.more_corpora]

    def read_corpus(preset: Preset) -> tuple[CorpusEntry, Splits]:
        settings = workspace.read_preset(request.name, preset)
        corpus = describe_speech_corpus(workspace, settings, sources, columns | request.columns)
        language = request.language and get_language_code(request.language)
        corpus = plan_synthesis(workspace, settings, corpus, base_corpus.synthesis if base_corpus else None, language)
        cascade = workspace.params.recipes.get(request.name.removesuffix(TEXT_RECIPE_SUFFIX))
        if request.is_text_recipe or (cascade and cascade.text_recipe == request.name):
            corpus = corpus.model_copy(update={"split_as_speech": get_format(corpus.format).read_rows is not None})
        return corpus, check_corpus(workspace, corpus, [settings.data.target, settings.scored_target])

    if preset := _find_fixed_preset(workspace, request, base_entry, sources[0]):
        return preset, *read_corpus(preset)
    corpus, splits = read_corpus("quick")
    generated_count = corpus.synthesis.utterances if corpus.synthesis else 0
    preset, reason = select_preset(corpus, len(splits.get("train", [])) + generated_count)
    other_preset = "quick" if preset == "full" else "full"
    log.info(f"The preset is {preset}, since {reason}. To change it, add: --preset {other_preset}")
    return (preset, corpus, splits) if preset == "quick" else (preset, *read_corpus(preset))


def _copy_missing_presets(workspace: Workspace, name: str, like: str | None) -> Workspace:
    """Return the workspace with both of the recipe's presets. One that exists may have edits, and stays."""
    if not re.fullmatch(NAME_PATTERN, name) or name.lower() == NONE:
        raise UserError(f"'{name}' cannot name a recipe. Start with a letter, and use only letters, digits, _ and -.")
    known_names = sorted({*list_builtin_recipes(), *(path.stem for path in workspace.find_files("params/*/*.yaml"))})
    template = like or name
    if template not in known_names:
        remedy = "Choose from" if like else "To make a new one, add --like with one of"
        raise UserError(f"There is no recipe '{template}'. {remedy}: {', '.join(known_names)}")
    if similar_name := next((other for other in known_names if other != name and other.lower() == name.lower()), None):
        raise UserError(f"'{name}' differs from the recipe '{similar_name}' only in letter case. Choose another name.")
    missing_presets = [
        preset for preset in PRESETS if workspace.read_file(workspace.get_preset_path(name, preset)) is None
    ]
    if like and not missing_presets:
        log.info(f"{name} has its own settings already, and keeps them.")
    contents = {
        preset: workspace.read_file(workspace.get_preset_path(template, preset))
        or read_builtin_preset(template, preset)
        for preset in PRESETS
    }
    only_content = contents["quick"] or contents["full"]  # for a recipe that was written as one file
    return workspace.add_pending_files(
        {workspace.get_preset_path(name, preset): contents[preset] or only_content for preset in missing_presets}
    )


def _find_fixed_preset(
    workspace: Workspace, request: RecipeRequest, base_entry: RecipeEntry | None, source: str
) -> Preset | None:
    """Return the preset that is given or kept, or None if the machine and the corpus decide."""
    if request.preset:
        return request.preset
    similar_entry = base_entry or workspace.params.recipes.get(request.like or request.name)
    if similar_entry and request.start != NONE:
        has_initial_model = request.start or workspace.read_preset(request.name, similar_entry.preset).start
        if has_initial_model:  # the layer sizes have to be that model's
            return similar_entry.preset
    if base_entry and not request.corpus:
        return base_entry.preset
    if source == SAMPLE:
        return "quick"
    # With a sample corpus, quick was nobody's choice.
    if base_entry and (base_entry.preset == "full" or not base_entry.corpus.endswith(SAMPLE_SUFFIX)):
        return base_entry.preset
    return None


def _set_initial_model(workspace: Workspace, name: str, model: str) -> Workspace:
    if (workspace.root / model).resolve() == (workspace.root / "models" / name).resolve():
        raise UserError(
            f"{name} would overwrite the model that it starts from. Give it a new name, with --like {name}."
        )
    start = None if model == NONE else InitialModel.pin_model(model, workspace.root).model_dump()
    for preset in PRESETS:
        workspace.read_preset(name, preset)  # for its error messages
        workspace = edit_setting(workspace, workspace.get_preset_path(name, preset), ["start"], start)
    return workspace


def _parse_language(language: str) -> str:
    codes = sorted(list_language_codes())
    if (code := get_language_code(language)) not in (NONE, *codes):
        raise UserError(f"Whisper has no language '{language}'. Use --like asr_wav2vec2, or one of: {', '.join(codes)}")
    return code


def _has_language_setting(workspace: Workspace, name: str, preset: Preset) -> bool:
    settings = workspace.read_preset(name, preset)
    return settings.starts_from_recognizer and bool(settings.model.get("decoder"))


def _set_language(workspace: Workspace, name: str, language: str) -> Workspace:
    code = _parse_language(language)
    for preset in PRESETS:
        if not _has_language_setting(workspace, name, preset):
            raise UserError(f"{name} has no language setting. Leave out --language, or use --like asr_whisper.")
        path = workspace.get_preset_path(name, preset)
        workspace = edit_setting(workspace, path, ["tokenizer", "language"], None if code == NONE else code)
    return workspace


def _select_augmentation_sources(
    workspace: Workspace, request: RecipeRequest, preset: Preset, source: str, base_entry: RecipeEntry | None
) -> dict[str, str]:
    """Return the sources of the noise, the rooms and the test noise. One that the user chose earlier stays."""
    name = request.name
    settings = workspace.read_preset(name, preset)
    previous_sources = dict.fromkeys(CORPUS_ROLES, NONE)
    for role in CORPUS_ROLES if base_entry else ():
        if corpus := workspace.corpus_entries.get(getattr(base_entry, role)):
            previous_sources[role] = corpus.source
    sources = {}
    for role, requested in (("noise", request.noise), ("rooms", request.rooms)):
        default = _get_default_augmentation_source(role, settings, preset, source)
        if requested == NONE and default != NONE:
            raise UserError(f"{name} augments with {role}. To do without, first turn that off in its settings.")
        if requested not in (None, NONE) and default == NONE:
            raise UserError(f"{name} does not augment with {role}. First turn that on in its settings, under augment.")
        sources[role] = requested or default
        if base_entry and not requested and NONE not in (default, previous_sources[role]):
            previous_preset = base_entry.preset
            previous_settings = workspace.read_preset(name, previous_preset)
            if previous_sources[role] != _get_default_augmentation_source(
                role, previous_settings, previous_preset, previous_sources["corpus"]
            ):
                sources[role] = previous_sources[role]
    test_noise = request.test_noise or previous_sources["test_noise"]
    if test_noise != NONE and settings.data.input == "text":
        raise UserError(f"{name} takes text, and cannot be tested in noise. Leave out --test-noise.")
    if test_noise != NONE and test_noise == sources["noise"]:
        raise UserError(f"{name} trains with the noise {test_noise}. Give --test-noise a disjoint noise set.")
    return sources | {"test_noise": test_noise}


def _get_default_augmentation_source(role: str, settings: RecipeSettings, preset: Preset, corpus_source: str) -> str:
    """Return the default source of noise or rooms: downloaded for a full run on a real corpus, or generated."""
    if not settings.augment.get("reverb" if role == "rooms" else role):
        return NONE
    return DOWNLOAD if preset == "full" and corpus_source != SAMPLE else SAMPLE


def _select_text_recipe(workspace: Workspace, name: str, settings: RecipeSettings, then: str | None) -> str:
    """Return the name of a cascade's text recipe: the one given, or its own."""
    if not settings.then:
        if then:
            raise UserError(f"{name} is not a cascade. Leave out --then, or make a recipe with --like slurp_cascade.")
        return NONE
    default_name = name + TEXT_RECIPE_SUFFIX
    previous_entry = workspace.params.recipes.get(name)
    previous_name = previous_entry.text_recipe if previous_entry and previous_entry.text_recipe != NONE else None
    selected_name = then or previous_name or default_name
    if selected_name == default_name:
        if default_name in workspace.params.recipes and not (then or previous_name):
            raise UserError(
                f"{name} would reconfigure the recipe {default_name}. If intended, add: --then {default_name}"
            )
    elif not workspace.get_recipe(selected_name).settings.is_text_to_semantics:
        raise UserError(
            f"{selected_name} does not go from text to semantics. Give a recipe like slurp_roberta to --then."
        )
    return selected_name


def _plan_text_recipe(
    workspace: Workspace, cascade: RecipeRequest, settings: RecipeSettings, corpus: CorpusEntry
) -> Workspace:
    """Return the workspace with the cascade's text recipe, on its corpus and from its template or initial model."""
    assert cascade.preset
    name = cascade.name + TEXT_RECIPE_SUFFIX
    similar_entry = workspace.params.recipes.get(cascade.like or "")
    template = similar_entry.text_recipe if similar_entry and similar_entry.text_recipe != NONE else settings.then
    start = cascade.start
    if start and start != NONE:
        text_model = f"{start}/{TEXT_MODEL_DIRECTORY}"
        start = text_model if (workspace.root / Path(text_model).expanduser() / WEIGHTS_FILE).is_file() else None
    is_new = workspace.read_file(workspace.get_preset_path(name, cascade.preset)) is None
    like = template if is_new else None
    request = RecipeRequest(
        name,
        like,
        corpus.source,
        cascade.preset,
        start=start,
        more_corpora=tuple(corpus.more_sources),
        columns=corpus.columns,
        is_text_recipe=True,
    )
    workspace = plan_recipe(workspace, request)
    keys = ["data", "drop_held_out_sentences"]
    for preset in PRESETS if is_new else [cascade.preset]:
        workspace = edit_setting(
            workspace, workspace.get_preset_path(name, preset), keys, settings.data.drop_held_out_sentences
        )
    return workspace

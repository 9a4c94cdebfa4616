"""The declaration of every stage. The DVC files, the checkpoint keys and the check on edits all come from here."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from voxrepro.config.model_files import (
    CARD_FILE,
    CONFIG_FILE,
    DECODE_FILE,
    DOMAIN_FILE,
    FINGERPRINTS_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
)
from voxrepro.data.generated_speech import VOICES_FILE
from voxrepro.data.prepared_corpus import FACTS_FILE, GLM_FILE, LM_TEXT_FILE, STM_FILE
from voxrepro.data.sentence_graph import GRAPH_FILE
from voxrepro.workspace.layout import STATE_DIRECTORY, Corpus, Recipe, Workspace
from voxrepro.workspace.params import DOWNLOAD, PRESETS, SAMPLE
from voxrepro.workspace.pin_file import read_pin

CHECK_PATH = STATE_DIRECTORY / "checked"  # its content is constant

# DVC's options for an output.
_PERSISTENT = {"persist": True}  # not deleted before its stage runs, which also keeps the stage out of the run cache
_UNCACHED = {"cache": False} | _PERSISTENT
_NOT_PUSHED = {"push": False}
_CONFUSION_PLOT = {"template": "confusion", "x": "prediction", "y": "reference"}

# Directories of voxrepro/. A stage depends on `config` and `data` too.
_FEATURES_CODE = ("datasets", "nn/core", "nn/layers", "nn/frontends")
_TRAINING_CODE = ("tokenizer", "nn", "datasets", "search", "scoring", "training")
_DECODING_CODE = ("tokenizer", "nn", "datasets", "search", "scoring", "runtime", "inference")
_SCORING_CODE = ("scoring", "evaluation")
_AUDIT_CODE = ("corpora", *_SCORING_CODE)
_VALIDATION_CODE = tuple(dict.fromkeys(["corpora", *_TRAINING_CODE, *_DECODING_CODE]))


@dataclass(frozen=True)
class Stage:
    """One DVC stage: what it runs, reads and writes."""

    name: str  # its module in stages/
    subject: str | None  # the recipe or corpus that it works on
    outputs: list[Path]
    inputs: list[Path] = field(default_factory=list)
    packages: tuple[str, ...] = ()  # the code that it depends on
    hashed_packages: tuple[str, ...] = ()  # code that it depends on through a hash in its settings file
    settings_keys: tuple[str, ...] = ()  # what its settings file holds
    settings_path: Path | None = None
    params: dict[Path, list[str] | None] = field(default_factory=dict)  # for DVC; None is the whole file
    metrics: list[Path] = field(default_factory=list)  # outputs that git tracks
    curves_directory: Path | None = None  # DVCLive's outputs, which are written in place as the stage runs
    output_options: dict[Path, dict[str, bool]] = field(default_factory=dict)
    plot_options: dict[Path, dict[str, str]] = field(default_factory=dict)  # of the outputs that are plots

    @property
    def curves_outputs(self) -> list[Path]:
        return (
            [self.curves_directory / "metrics.json", self.curves_directory / "plots"] if self.curves_directory else []
        )


def declare_check_stage(workspace: Workspace) -> Stage:
    """Return the stage that precedes all others, since DVC deletes a stage's outputs before running it."""
    return Stage("check", None, [workspace.root / CHECK_PATH], params={workspace.params_path: None})


def declare_corpus_stages(workspace: Workspace, corpus: Corpus) -> list[Stage]:
    """Return the stage that provides the corpus, the one that speaks its sentences, and its manifest stage."""
    params: dict[Path, list[str] | None] = {workspace.params_path: [f"corpora.{corpus.entry.group}.{corpus.name}"]}
    outputs = [corpus.manifest_directory]
    if corpus.entry.source == SAMPLE:
        name, packages, source_options = "sample", ("synthetic",), _PERSISTENT
        source_outputs = [corpus.source_path]
    elif corpus.entry.source == DOWNLOAD:
        name, packages, source_options = "fetch", ("corpora",), _UNCACHED
        source_outputs = [corpus.get_link_path(DOWNLOAD)]
    else:
        # A symlink is an output and no dependency, since DVC then runs the stage, and does not fail, if it is missing.
        name, packages, source_options = "fetch", ("corpora",), _UNCACHED
        label_count = len(pin.label_files) if (pin := read_pin(workspace, corpus)) else 0
        source_outputs = [corpus.pin_path, *map(corpus.get_link_path, range(label_count)), *corpus.directory_link_paths]
        outputs += [corpus.label_copy_directory] if label_count else []
    options = dict.fromkeys(source_outputs, source_options)
    inputs = [workspace.root / CHECK_PATH]
    source = Stage(name, corpus.name, source_outputs, inputs, packages, params=params, output_options=options)
    options = dict.fromkeys(outputs, _NOT_PUSHED) if _is_licensed(corpus) else {}
    stages = [source]
    inputs = source_outputs[:1]
    if corpus.entry.synthesis:
        speech = [corpus.speech_directory]
        stages.append(Stage("synthesis", corpus.name, speech, inputs, ("corpora", "synthetic"), params=params))
        inputs = inputs + speech
    return [
        *stages,
        Stage("manifest", corpus.name, outputs, inputs, ("corpora",), params=params, output_options=options),
    ]


def declare_recipe_stages(recipe: Recipe) -> list[Stage]:
    """Return the stages that `recipe` needs, in order."""
    # Imported here, where the stage runner does not take it for an undeclared dependency of the running stage.
    from voxrepro.corpora import get_format

    corpus = recipe.corpus
    train_split, valid_split, test_split = map(corpus.get_manifest_path, ("train", "valid", "test"))
    facts = corpus.manifest_directory / FACTS_FILE
    lm_text = [corpus.manifest_directory / LM_TEXT_FILE] if recipe.settings.data.target == "text" else []
    manifests = {role: used.get_manifest_path("train") for role, used in recipe.corpora.items()}
    training_inputs = [
        train_split,
        valid_split,
        facts,
        *(manifests[key] for key in ("noise", "rooms") if key in manifests),
    ]

    declare_stage = partial(_declare_recipe_stage, recipe)
    grammar = [corpus.speech_directory / GRAPH_FILE] if recipe.settings.uses_grammar else []
    tokenizer = _declare_tokenizer_stage(recipe, [train_split, facts, *lm_text, *grammar])
    # A stage for each split, since `train` depends on the validation one.
    baseline_splits = ("valid", "test") if recipe.settings.has_baseline else ()
    baselines = [_declare_baseline_stage(recipe, split, facts) for split in baseline_splits]
    baseline_paths = list(map(recipe.get_baseline_path, baseline_splits))
    # The output of this check does not depend on the test split, so an edit of that split retrains nothing.
    leakage_inputs = [train_split, valid_split, test_split, facts]
    leakage = declare_stage("leakage", [recipe.inherited_fingerprints_path], leakage_inputs, (), "start data")
    features = declare_stage(
        "features",
        [recipe.features_directory],
        training_inputs + (leakage.outputs if recipe.settings.start else []),
        _FEATURES_CODE,
        "seed start data frontend encoder_sha256 augment features",
        hashed_packages=("nn/encoders",),
    )
    stages = [tokenizer, *([leakage] if recipe.settings.start else []), *baselines, features]
    if recipe.needs_transcripts:
        inputs = [train_split, facts, *tokenizer.outputs]
        keys = "data pretrained_model encoder_sha256"
        stages.append(declare_stage("transcripts", [recipe.transcripts_path], inputs, _DECODING_CODE, keys))
        training_inputs = [*training_inputs, recipe.transcripts_path]
    audit_signals = [recipe.audit_signals_directory] if recipe.settings.data.input == "audio" else []
    train = declare_stage(
        "train",
        [*_list_model_files(recipe.model_directory), recipe.history_path, *audit_signals],
        [*training_inputs, *tokenizer.outputs, *features.outputs, *baseline_paths[:1]],
        _TRAINING_CODE,
        "seed start data encoder_sha256 augment features model train",
        curves_directory=recipe.curves_directory,
    )
    stages.append(train)
    fingerprints = _declare_fingerprints_stage(recipe, [train_split, valid_split, facts])
    stages.append(fingerprints)

    decode_inputs = [valid_split, test_split, facts, *_list_model_files(recipe.model_directory)]
    decode_inputs += [recipe.history_path] if baselines else []
    decode_outputs = [recipe.model_directory / DECODE_FILE]
    if recipe.settings.scored_target == "semantics" and not recipe.settings.uses_grammar:
        decode_inputs.insert(0, train_split)
        decode_outputs.append(recipe.model_directory / DOMAIN_FILE)
    predictions = [recipe.predictions_path, recipe.more_predictions_directory]
    # Whole directories, whose hashes `voxrepro review` can compare with those in the manifest stages' lock files.
    score_inputs = [used.manifest_directory for part in recipe.parts for used in part.corpora.values()]
    score_inputs += baseline_paths
    alignment_files = ["test.txt", "valid.txt"]
    report_inputs = [train_split, valid_split, test_split, facts, recipe.history_path, recipe.predictions_path]
    report_inputs += [recipe.metrics_path, recipe.stats_path]
    if recipe.settings.language_model:
        language_model_files = [recipe.language_model_directory / name for name in (CONFIG_FILE, WEIGHTS_FILE)]
        language_model = declare_stage(
            "language_model",
            [*language_model_files, recipe.language_history_path],
            [train_split, valid_split, facts, *lm_text, *tokenizer.outputs],
            _TRAINING_CODE,
            "seed data language_model",
        )
        stages.append(language_model)
        decode_inputs += language_model_files
        score_inputs.append(recipe.language_history_path)
    if text_recipe := recipe.text_recipe:
        decode_inputs += _list_model_files(text_recipe.model_directory)
        decode_inputs.append(text_recipe.corpus.get_manifest_path("train"))
        decode_outputs += _list_model_files(recipe.text_model_directory)
        report_inputs.append(text_recipe.report_path)
    if recipe.data.test_noise:
        decode_inputs += [manifests[role] for role in ("test_noise", "noise") if role in manifests]
    if get_format(corpus.entry.format).facts.scoring == "hub5":
        alignment_files += ["test.ctm", STM_FILE, GLM_FILE]

    decode_inputs += fingerprints.outputs  # so that DVC records all of a model's files with this stage
    stages.append(declare_stage("decode", decode_outputs + predictions, decode_inputs, _DECODING_CODE, "data decode"))
    if recipe.test_sets:
        stages.append(test_sets := _declare_test_sets_stage(recipe, decode_inputs + decode_outputs))
        test_set_paths = [*_list_test_set_manifests(recipe), *test_sets.outputs]
        score_inputs += test_set_paths
        report_inputs += test_set_paths
    score_outputs = [*(recipe.alignments_directory / name for name in alignment_files), recipe.stats_path]
    plots = {} if recipe.settings.scored_target == "text" else {recipe.confusion_path: _CONFUSION_PLOT}
    score_options = {"metrics": [recipe.metrics_path], "plot_options": plots}
    score_outputs += plots
    stages.append(
        declare_stage("score", score_outputs, score_inputs + predictions, _SCORING_CODE, "data", **score_options)
    )
    stages.append(_declare_audit_stage(recipe, [train_split, valid_split, test_split, facts], audit_signals))
    report_inputs.append(recipe.audit_path)
    report_inputs += [stage.settings_path for stage in stages if stage.settings_path]
    report_inputs.append(recipe.model_directory / WEIGHTS_FILE)
    report_inputs += [corpus.speech_directory / VOICES_FILE] if corpus.entry.synthesis else []
    card_path = recipe.model_directory / CARD_FILE
    report = declare_stage("report", [recipe.report_path, card_path], report_inputs, _SCORING_CODE, "sources report")
    report.output_options[card_path] = _PERSISTENT  # the run cache would restore it without updating README.md
    stages.append(report)
    if any(map(_is_licensed, [corpus, *recipe.test_corpora.values()])):
        _disable_derived_pushes(recipe, stages)
    return [_declare_settings_stage(recipe, stages), *stages]


def _declare_recipe_stage(
    recipe: Recipe,
    name: str,
    outputs: list[Path],
    inputs: list[Path],
    packages: tuple[str, ...],
    settings_keys: str,
    **options: Any,
) -> Stage:
    settings_path = recipe.settings_directory / f"{name}.json"
    options |= {"settings_keys": tuple(settings_keys.split()), "settings_path": settings_path}
    return Stage(name, recipe.name, outputs, [settings_path, *inputs], packages, **options)


def _declare_tokenizer_stage(recipe: Recipe, inputs: list[Path]) -> Stage:
    packages, keys = ["tokenizer"], "data tokenizer"
    if recipe.settings.starts_from_recognizer:
        packages, keys = [*packages, "nn"], f"{keys} pretrained_model encoder_sha256"
    return _declare_recipe_stage(recipe, "tokenizer", [recipe.tokenizer_directory], inputs, tuple(packages), keys)


def _declare_baseline_stage(recipe: Recipe, split: str, facts_path: Path) -> Stage:
    inputs = [recipe.corpus.get_manifest_path(split), facts_path, recipe.tokenizer_directory]
    outputs = [recipe.get_baseline_path(split)]
    keys = "data pretrained_model encoder_sha256"
    return _declare_recipe_stage(recipe, f"pretrained_{split}", outputs, inputs, _DECODING_CODE, keys)


def _declare_fingerprints_stage(recipe: Recipe, manifest_paths: list[Path]) -> Stage:
    """Return the stage that records the training data. It follows `train`, so the record is of the model beside it."""
    inputs = [*manifest_paths, recipe.model_directory / WEIGHTS_FILE]
    inputs += [recipe.inherited_fingerprints_path] if recipe.settings.start else []
    outputs = [recipe.model_directory / FINGERPRINTS_FILE]
    if recipe.text_recipe:
        inputs.append(recipe.text_recipe.model_directory / FINGERPRINTS_FILE)
        outputs.append(recipe.text_model_directory / FINGERPRINTS_FILE)
    return _declare_recipe_stage(recipe, "fingerprints", outputs, inputs, (), "data")


def _declare_audit_stage(recipe: Recipe, manifest_paths: list[Path], audit_signals: list[Path]) -> Stage:
    """Return the stage that ranks the labels. It needs the recipe's model only for audio, which has `audit_signals`."""
    inputs = manifest_paths + ([*_list_model_files(recipe.model_directory), *audit_signals] if audit_signals else [])
    packages = tuple(dict.fromkeys(_AUDIT_CODE + (_DECODING_CODE if audit_signals else ())))
    return _declare_recipe_stage(recipe, "audit", [recipe.audit_path], inputs, packages, "data")


def _declare_test_sets_stage(recipe: Recipe, decode_paths: list[Path]) -> Stage:
    """Return the stage that decodes the further test sets. It is not `decode`, which would delete the model's files."""
    model_files = [path for path in decode_paths if path.is_relative_to(recipe.model_directory)]
    outputs = list(map(recipe.get_test_set_path, recipe.test_sets))
    inputs = [*_list_test_set_manifests(recipe), *model_files]
    return _declare_recipe_stage(recipe, "test_sets", outputs, inputs, _DECODING_CODE, "data")


def _list_test_set_manifests(recipe: Recipe) -> list[Path]:
    return [corpus.manifest_directory for corpus in recipe.test_corpora.values()]


def _is_licensed(corpus: Corpus) -> bool:
    from voxrepro.corpora import get_format

    return corpus.entry.is_local and any(get_format(name).facts.is_licensed for name, _ in corpus.list_sources())


def _disable_derived_pushes(recipe: Recipe, stages: list[Stage]) -> None:
    """Keep `dvc push` from sending the outputs that hold a corpus's text or features. The model is still pushed."""
    for stage in stages:
        for path in stage.outputs:
            is_result = path.is_relative_to(recipe.report_path.parent)
            has_only_counts = path in (recipe.stats_path, recipe.confusion_path)
            has_features = path == recipe.features_directory or path.name.endswith(FINGERPRINTS_FILE)
            if has_features or (is_result and not has_only_counts):
                stage.output_options[path] = _NOT_PUSHED


def _declare_settings_stage(recipe: Recipe, stages: list[Stage]) -> Stage:
    """Return the stage that validates the settings and writes each stage's, so that only an affected stage reruns."""
    workspace = recipe.workspace
    corpus_keys = [f"corpora.{corpus.entry.group}.{corpus.name}" for corpus in recipe.all_corpora]
    keys = ["lr", "epochs", "beam", "seed", f"recipes.{recipe.name}", *dict.fromkeys(corpus_keys)]
    # The preset that is not in use is an input so that this stage runs, and refuses, if an experiment changes it.
    preset_paths = [workspace.get_preset_path(recipe.name, preset) for preset in PRESETS]
    inputs = [workspace.root / CHECK_PATH]
    inputs += [path for path in preset_paths if path != recipe.path and workspace.read_file(path) is not None]
    if recipe.text_recipe:
        inputs.append(recipe.text_recipe.settings_directory / "tokenizer.json")
    outputs = [stage.settings_path for stage in stages if stage.settings_path]
    params = {workspace.params_path: keys, recipe.path: None}
    outputs.append(recipe.encoder_link_path)
    options = {recipe.encoder_link_path: _UNCACHED}
    return Stage("settings", recipe.name, outputs, inputs, _VALIDATION_CODE, params=params, output_options=options)


def _list_model_files(model_directory: Path) -> list[Path]:
    return [model_directory / name for name in (CONFIG_FILE, WEIGHTS_FILE, TOKENIZER_FILE)]

"""Invalid settings, and settings that would have no effect, are refused by name."""

import pytest
import yaml

from tests.utils import presets
from tests.workspace.helpers import add_to_project, load_recipe
from voxrepro import UserError
from voxrepro.workspace.dag import declare_recipe_stages
from voxrepro.workspace.experiment_check import check_experiment
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.pipeline_files import check_pipeline_files
from voxrepro.workspace.stage_settings import resolve_settings
from voxrepro.workspace.validation import validate_recipe

PRESET = "params/quick/slurp_direct.yaml"


def validate_settings(project, name):
    recipe = load_recipe(project, name)
    stages = declare_recipe_stages(recipe)
    for stage in stages:
        resolve_settings(recipe, stage.settings_keys)
    validate_recipe(recipe)
    check_pipeline_files(recipe.workspace, stages)


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        ("params.yaml", "beam: null", "beam: null\nbaem: 3", r"params\.yaml: 'baem' is not a setting"),
        ("params.yaml", "lr: null", "lr: fast", "'lr' is 'fast'"),
        ("params.yaml", "seed: 0", "seed: [", "not valid YAML"),
        ("params.yaml", "seed: 0", "seed: 0\nseed: 1", "duplicate key"),
        ("params.yaml", "preset: quick", "preset: full", "does not match the settings.*voxrepro add slurp_direct"),
        (PRESET, "decode:", "decoding:", "'decoding' is not a setting"),
        (PRESET, "clip_norm", "clipnorm", r"'train\.clipnorm' is not a setting"),
        (PRESET, "warmup", "warm_up", r"'train\.schedule\.warm_up' is not a setting"),
        (PRESET, "kind: cosine", "kind: linear", r"train\.schedule.*'newbob', 'cosine'"),
    ],
)
def test_invalid_setting_is_refused_by_name(project, path, old, new, message):
    project.replace_text(path, old, new)
    with pytest.raises(UserError, match=f"(?s){message}"):
        validate_settings(project, "slurp_direct")


@pytest.mark.parametrize(
    ("name", "section", "changes", "message"),
    [
        ("slurp_direct", "data", {"timit_phones": 48}, "timit_phones is for TIMIT"),
        ("slurp_direct", "train", {"frontend": {"lr": 1e-5, "schedule": {"kind": "cosine"}}}, "frontend is frozen"),
        ("slurp_direct", "train", {"metric": "per"}, "Use one of: .*slu_f1"),
        ("slurp_direct", "frontend", {"freeze": "none"}, "Set features.cache to false"),
        ("slurp_direct", "decode", {"lm_weight": 0.3}, "needs a language model"),
        ("slurp_direct", "decode", {"lm_weight_candidates": [0, 1]}, "lm_weight_candidates needs a language model"),
        ("slurp_direct", "frontend", {"dropout": 0}, "frontend.dropout has no effect"),
        ("slurp_direct", "decode", {"test_snr_db": [5]}, "no effect without test noise"),
        ("timit_ctc", "train", {"label_smoothing": 0.1}, "no effect on CTC"),
        ("timit_ctc", "augment", {"noise": {"snr_db": [0, 9]}}, "the recipe has none. Run: voxrepro add timit_ctc"),
        ("asr_wav2vec2", "frontend", {"layers": 10}, "layers: null and pool: 1"),
        ("slurp_nlu", "augment", {"reverb": True}, "are for audio"),
    ],
)
def test_ineffective_or_conflicting_setting_is_refused(project, name, section, changes, message):
    add_to_project(project, name)
    settings = presets.read_settings(name, "quick")
    project.write_preset(name, settings | {section: settings.get(section, {}) | changes})
    with pytest.raises(UserError, match=message):
        validate_settings(project, name)


def test_language_model_that_the_pipeline_lacks_is_refused_until_the_recipe_is_added_again(project):
    settings = yaml.safe_load((project.root / PRESET).read_text())
    settings["language_model"] = presets.read_settings("swbd_crdnn", "quick")["language_model"]
    project.write_preset("slurp_direct", settings)
    with pytest.raises(UserError, match="Run: voxrepro add slurp_direct"):
        validate_settings(project, "slurp_direct")
    add_to_project(project, "slurp_direct")
    validate_settings(project, "slurp_direct")


@pytest.fixture(name="experiment")
def start_experiment(project, monkeypatch):
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "HEAD")
    return project


def test_experiment_on_a_key_that_params_overrides_is_refused(experiment):
    experiment.replace_text(PRESET, "lr: 0.002", "lr: 0.5")
    check_experiment(Workspace(experiment.root))
    experiment.replace_text("params.yaml", "lr: null", "lr: 0.1")
    check_experiment(Workspace(experiment.root))  # the preset's value is that of the previous experiment
    experiment.replace_text(PRESET, "lr: 0.5", "lr: 0.7")
    with pytest.raises(UserError, match="Add: -S lr=null"):
        check_experiment(Workspace(experiment.root))


def test_experiment_accepts_an_unused_preset_that_add_wrote(experiment):
    add_to_project(experiment, "timit_ctc")
    check_experiment(Workspace(experiment.root))
    experiment.replace_text("params/full/timit_ctc.yaml", "epochs: ", "epochs: 1")
    with pytest.raises(UserError, match=r"train\.epochs in params/full/timit_ctc\.yaml, which has no effect"):
        check_experiment(Workspace(experiment.root))

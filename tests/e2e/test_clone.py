"""Editing the code in a clone: what reruns, and what is refused."""

import hashlib
import re
import shutil

import pytest
import yaml

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import write_slurp_fixture
from tests.utils.presets import ROOT
from tests.utils.project import create_clone
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import read_manifest

TRAIN_STAGE = "pipelines/beeps/dvc.yaml:train"


@pytest.fixture(name="trained_clone", scope="module")
def create_trained_clone(tmp_path_factory, fork_server, train_beeps):
    return train_beeps(create_clone(tmp_path_factory.mktemp("clone") / "project", fork_server), 1)


@pytest.fixture(name="clone")
def restore_clone(trained_clone):
    yield trained_clone
    trained_clone.restore_commit()


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def test_edit_of_a_new_module_retrains(clone):
    (clone.root / "voxrepro/nn/scaling.py").write_text("SCALE = 1\n")
    append_text(clone.root / "voxrepro/nn/model.py", "import voxrepro.nn.scaling\n")
    clone.run_dvc("repro", TRAIN_STAGE)
    clone.replace_text("voxrepro/nn/scaling.py", "1", "2")
    stages = clone.run_stages("exp", "run", "beeps")
    assert {"beeps:train", "beeps:decode"} <= set(stages)


def test_import_of_a_module_that_the_stage_does_not_depend_on_is_refused(clone):
    (clone.root / "scaling.py").write_text("SCALE = 1\n")
    append_text(clone.root / "voxrepro/nn/model.py", "import scaling\n")
    assert "imports scaling.py, but does not depend on it" in clone.run_dvc("repro", "beeps", succeeds=False)
    assert (clone.root / "models/beeps/model.safetensors").exists()


def test_edit_reruns_only_the_stages_that_depend_on_it(clone):
    for path in ("voxrepro/utils/errors.py", "voxrepro/cli/commands.py"):
        append_text(clone.root / path, "# a comment\n")
    clone.replace_text("stages/score.py", "indent=2", "indent=4")
    assert clone.run_stages("repro", "beeps") == ["beeps:score", "beeps"]


def test_edit_is_declared_harmless_as_the_docs_show(clone):
    append_text(clone.root / "voxrepro/nn/model.py", "# a comment\n")
    for command in re.findall(r"^dvc (.*NAME.*)$", (ROOT / "docs/extending.md").read_text(), re.MULTILINE):
        clone.run_dvc(*command.replace("NAME", "beeps").split())
    assert clone.run_stages("repro", "beeps") == []


@pytest.mark.parametrize(
    ("path", "old", "new", "is_refused"),
    [
        ("params.yaml", "lr: null", "lr: 0.1", True),
        ("params/quick/beeps.yaml", "epochs: 1", "epochs: 9", True),
        ("voxrepro/training/trainer.py", "import time", "import time ", True),
        ("params.yaml", "beam: null", "beam: 2", False),
    ],
)
def test_outputs_are_published_only_if_no_dependency_changed_during_the_stage(clone, path, old, new, is_refused):
    edit = f"(path := __import__('pathlib').Path({path!r})).write_text(path.read_text().replace({old!r}, {new!r}))"
    clone.replace_text("stages/train.py", "    bundle = ModelBundle(", f"    {edit}\n    bundle = ModelBundle(")
    weights_path = clone.root / "models/beeps/model.safetensors"
    weights_path.unlink()
    output = clone.run_command("python", "-m", "stages.train", "beeps", succeeds=not is_refused)
    assert ("To edit during a run" in output) == is_refused
    assert weights_path.exists() != is_refused


def test_edit_during_the_imports_of_a_stage_is_refused(clone):
    edit = "__import__('pathlib').Path('voxrepro/scoring/wer.py').touch()"
    clone.replace_text("stages/score.py", "    run_stage(main)", f"    {edit}\n    run_stage(main)")
    output = clone.run_command("python", "-m", "stages.score", "beeps", succeeds=False)
    assert "voxrepro/scoring/wer.py changed while the score stage started" in output


def test_encoder_corpus_and_recipe_are_added_as_the_docs_show(tmp_path, fork_server):
    clone = create_clone(tmp_path / "clone", fork_server)
    page = (ROOT / "docs/extending.md").read_text()
    new_files = re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL)
    edits = re.findall(r"```diff\n--- (\S+)\n-(.*)\n\+(.*)\n```", page)
    assert len(new_files) == 3
    assert len(edits) == 2
    for path, content in new_files:
        (clone.root / path).write_text(content)
    for path, old, new in edits:
        clone.replace_text(path, old, new)
    for index, split in enumerate(["train"] * 4 + ["valid", "test"]):
        write_audio(
            tmp_path / f"words/{split}/{['yes', 'no'][index % 2]}/{index}.wav", generate_white_noise(0.3, index)
        )

    clone.run_voxrepro("add", "keywords", "--corpus", tmp_path / "words", "--preset", "quick")
    clone.run_dvc("repro", "keywords")
    assert clone.read_json("models/keywords/config.json")["model"]["encoder"]["kind"] == "tdnn"
    assert clone.read_json("metrics/keywords.json")["utterances"] == 1


def test_download_brings_slurp_noise_and_rooms_to_their_manifests(tmp_path, server, fork_server):
    release = write_slurp_fixture(tmp_path / "release")
    for directory, listing, name in [
        ("pointsource_noises", "noise_list", "door.wav"),
        ("real_rirs_isotropic_noises", "noise_list", "fan.wav"),
        ("real_rirs_isotropic_noises", "rir_list", "hall.wav"),
    ]:
        write_audio(release / "RIRS_NOISES" / directory / name, generate_white_noise(0.2))
        (release / "RIRS_NOISES" / directory / listing).write_text(f"--id 1 RIRS_NOISES/{directory}/{name}\n")
    shutil.make_archive(release / "rirs_noises", "zip", release, "RIRS_NOISES")
    for directory in ("slurp_real", "slurp_synth"):
        shutil.make_archive(release / directory, "gztar", release, directory)

    clone = create_clone(tmp_path / "project", fork_server)
    catalog_path = clone.root / "voxrepro/corpora/downloads.yaml"
    catalog = yaml.safe_load(catalog_path.read_text())
    del catalog["switchboard"]
    for entry in (entry for entries in catalog.values() for entry in entries):
        name = entry["url"].rsplit("/", 1)[1]
        body = server.files[name] = (release / name).read_bytes()
        entry.update(url=server.get_url(name), size=len(body), checksum=f"sha256:{hashlib.sha256(body).hexdigest()}")
    catalog_path.write_text(yaml.safe_dump(catalog))
    server.failure_modes = [None] * 4 + ["cut"]

    assert "preset  full" in clone.run_voxrepro("add", "slurp_direct", "--corpus", "download", "--preset", "full")
    for _ in range(2):
        clone.run_dvc("repro", "--recursive", "pipelines/corpora")
        assert len(server.ranges) == len(server.files) + 1
    for name, utterance_count in {"slurp": 4, "noise": 2, "rooms": 1}.items():
        assert len(read_manifest(clone.root / f"data/corpora/{name}/manifests/train.parquet")) == utterance_count

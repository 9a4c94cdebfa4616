"""`voxrepro init`, and a workspace of an installed voxrepro."""

import subprocess
import sys
import sysconfig

import pytest
import yaml

from tests.utils import presets
from tests.utils.presets import ROOT
from tests.utils.project import Project, create_clone
from voxrepro import UserError
from voxrepro.version import __version__
from voxrepro.workspace.init import create_workspace, update_workspace
from voxrepro.workspace.workflow_files import SOURCE_FILE


def install_package(directory, requirement):
    """Return the bin directory of a new environment, which has this one's libraries but not its editable voxrepro."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    (next(directory.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache", "--no-config"
    command = [sys.executable, "-m", "uv", "pip", "install", *options, "--python", directory / "bin/python"]
    subprocess.run([*command, requirement], check=True)
    return directory / "bin"


def test_new_workspace_has_few_files_and_no_code(project):
    names = project.run_command("git", "ls-files").split()
    assert len(names) <= 30
    assert not [name for name in names if name.endswith(".py")]
    assert {"data/README.md", "models/README.md", "metrics/README.md", "requirements.txt"} <= set(names)
    assert project.run_command("git", "status", "--porcelain") == ""


def test_wheel_and_git_url_give_the_same_workspace_which_trains(tmp_path, project):
    source = create_clone(tmp_path / "source")
    source.run_command(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path)
    requirements = {"git": f"git+file://{source.root}", "wheel": next(tmp_path.glob(f"*-{__version__}-*.whl"))}
    for name, requirement in requirements.items():
        bin_directory = install_package(tmp_path / f"{name}-environment", requirement)
        subprocess.run([bin_directory / "voxrepro", "init", tmp_path / name], check=True, cwd="/")
        installed = Project(tmp_path / name, bin_directory)
        command = "git", "ls-files", "--stage", f":!{SOURCE_FILE}"  # which depends on the installation
        assert installed.run_command(*command) == project.run_command(*command)

    installed.write_preset("slurp_nlu", presets.build_tiny_settings("slurp_nlu", "quick", None))
    installed.run_voxrepro("add", "slurp_nlu")
    installed.replace_text("params.yaml", "epochs: null", "epochs: 1")
    output = installed.run_dvc("repro", "slurp_nlu")
    assert "This is generated text" in output
    assert "add slurp_nlu --corpus download" in output
    files = "data/corpora/slurp_text-sample/source/test.jsonl", "results/slurp_nlu/predictions.jsonl"
    scores = yaml.safe_load(installed.run_voxrepro("score", "slu", *files, "--json"))
    assert scores.items() <= installed.read_json("metrics/slurp_nlu.json").items()


def test_version_is_printed_without_importing_a_large_library_and_heads_the_changelog():
    command = [sys.executable, "-X", "importtime", "-m", "voxrepro", "--version"]
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    assert result.stdout == f"voxrepro {__version__}\n"
    assert not {"torch", "numpy", "pydantic"} & set(result.stderr.split())
    assert (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1].split()[0] == __version__


def test_init_overwrites_nothing_and_commits_none_of_the_users_files(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"overwrites nothing.*params\.yaml"):
        create_workspace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]
    (tmp_path / "params.yaml").rename(tmp_path / "requirements.txt")
    (tmp_path / ".gitignore").write_text("secrets")
    project.run_command("git", "init")
    project.run_command("git", "add", "requirements.txt")
    create_workspace(tmp_path)
    assert project.run_command("git", "status", "--porcelain") == "A  requirements.txt\n"
    assert (tmp_path / "requirements.txt").read_text() == "mine"
    assert f"voxrepro=={__version__}" in (tmp_path / "requirements-voxrepro.txt").read_text()
    assert {"secrets", "/models/*"} <= set((tmp_path / ".gitignore").read_text().split())
    with pytest.raises(UserError, match="--update"):
        create_workspace(tmp_path)


def test_update_of_a_current_workspace_changes_nothing(project):
    with (project.root / "requirements.txt").open("a") as file:
        file.write("pandas==3.0\n")
    assert update_workspace(project.root) == []


def test_clone_is_updated_only_by_its_own_code(tmp_path):
    clone = create_clone(tmp_path / "clone")
    with pytest.raises(UserError, match="has its own code"):
        update_workspace(clone.root)
    clone.run_voxrepro("init", "--update")
    assert not (clone.root / "requirements.txt").exists()


def test_update_creates_the_output_that_committing_an_older_audio_model_needs(project):
    (model_directory := project.root / "models/slurp_direct").mkdir()
    (model_directory / "model.safetensors").touch()
    update_workspace(project.root)
    assert (project.root / "data/recipes/slurp_direct/audit_signals").is_dir()

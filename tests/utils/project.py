"""A workspace, driven through the commands that a user types."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.utils.factories import TINY_MODEL
from tests.utils.presets import ROOT
from voxrepro.workspace.init import create_workspace

_STAGE_LINE = re.compile(
    r"(?:Running stage|Stage) '(?:pipelines/(?:corpora/)?(?:([\w-]+)/)?dvc.yaml:)?([^']+)'(?::| is cached)"
)
_CLONED_FILES = "dvc.yaml params.yaml pyproject.toml README.md LICENSE .gitignore .gitattributes .dvcignore .dvc/config"
_CLONED_PATTERNS = (*_CLONED_FILES.split(), ".dvc/.gitignore", "[dm]*/README.md", "pipelines/**/dvc.yaml")


def create_project(root, bin_directory=None):
    """Return a thin workspace, which runs the installed package."""
    create_workspace(root)
    return Project(root, bin_directory)


def create_clone(root, bin_directory=None):
    """Return a copy of this repository, which runs its own code."""
    for name in ("voxrepro", "stages", "params", ".github"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (path for pattern in _CLONED_PATTERNS for path in ROOT.glob(pattern)):
        destination = root / path.relative_to(ROOT)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, destination)
    project = Project(root, bin_directory)
    project.run_command("git", "init")
    project.commit_files()
    return project


def parse_stage_names(dvc_output):
    """Return the stages that DVC ran or restored from its run cache, as `subject:stage`, or as a recipe's name."""
    return [f"{subject}:{stage}".lstrip(":") for subject, stage in _STAGE_LINE.findall(dvc_output)]


def list_slots(prediction):
    """Return the slots without their confidences, which depend slightly on the batch."""
    return [(entity["type"], entity["filler"]) for entity in prediction["entities"]]


class Project:
    def __init__(self, root, bin_directory=None):
        self.root = root
        directories = filter(None, [bin_directory, Path(sys.executable).parent, os.environ["PATH"]])
        self.environment = os.environ | {
            "PATH": os.pathsep.join(map(str, directories)),
            "VOXREPRO_CACHE": str(root.parent / "cache"),
            "CUDA_VISIBLE_DEVICES": "",  # these tests compare bytes, and start processes that would share one GPU
            "HF_HUB_OFFLINE": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            **dict.fromkeys(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"], "test"),
            **dict.fromkeys(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"], "test@example.invalid"),
        }

    def start_command(self, *command):
        options = {"cwd": self.root, "env": self.environment, "text": True, "start_new_session": True}
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def run_command(self, *command, succeeds=True):
        process = self.start_command(*command)
        output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        assert "Traceback" not in output, output
        return output

    def run_dvc(self, *arguments, succeeds=True):
        return self.run_command("python", "-m", "dvc", *arguments, succeeds=succeeds)

    def run_voxrepro(self, *arguments, succeeds=True):
        return self.run_command("python", "-m", "voxrepro", *arguments, succeeds=succeeds)

    def run_stages(self, *arguments):
        """Run DVC, and return the stages that were out of date. `check` and `fetch` are left out."""
        names = parse_stage_names(self.run_dvc(*arguments))
        return [name for name in names if name != "check" and not name.endswith(":fetch")]

    def commit_files(self):
        self.run_command("git", "add", "--all")
        self.run_command("git", "commit", "--allow-empty", "--message", "state")

    def restore_commit(self):
        self.run_command("git", "reset", "--hard")
        self.run_command("git", "clean", "--force", "-d")
        self.run_dvc("checkout", "--force", "--allow-missing")

    def read_json(self, path):
        text = (self.root / path).read_text()
        return [json.loads(line) for line in text.splitlines()] if path.endswith(".jsonl") else json.loads(text)

    def replace_text(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        (self.root / path).write_text(text.replace(old, new))

    def write_preset(self, recipe, settings):
        (self.root / f"params/quick/{recipe}.yaml").write_text(yaml.safe_dump(settings))

    def shrink_preset(self, recipe, encoder_directory, **sections):
        settings = yaml.safe_load((self.root / f"params/quick/{recipe}.yaml").read_text())
        settings["model"] = dict(TINY_MODEL)
        settings["frontend"] = {"kind": "pretrained", "model": str(encoder_directory), "pool": 4}
        for name, changes in sections.items():
            settings[name] |= changes
        self.write_preset(recipe, settings)

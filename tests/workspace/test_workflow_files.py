"""The review workflow of a thin workspace."""

import shutil

import pytest
import yaml

from tests.utils.presets import ROOT
from tests.utils.project import Project
from voxrepro.workspace import workflow_files
from voxrepro.workspace.workflow_files import SOURCE_FILE, WORKFLOW_FILE, build_workflow_files, format_source_url


def test_only_an_unedited_file_is_updated(template_directory, tmp_path, monkeypatch):
    project = Project(shutil.copytree(template_directory, tmp_path / "project"))
    workflow_path, source_path = project.root / WORKFLOW_FILE, project.root / SOURCE_FILE
    monkeypatch.setattr(workflow_files, "find_source_url", lambda: "git+https://example.invalid/voxrepro@abc")
    source_path.write_bytes(source_path.read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    files = build_workflow_files(project.root)
    assert files.keys() == {workflow_path, source_path}
    assert b"\nvoxrepro @ git+https://example.invalid/voxrepro@abc\n" in files[source_path]
    project.replace_text(WORKFLOW_FILE, "ubuntu-latest", "self-hosted")
    source_path.write_text(source_path.read_text() + "./vendor/voxrepro.whl\n")
    assert build_workflow_files(project.root) == {}


@pytest.mark.parametrize(
    ("remote_url", "expected"),
    [
        ("https://name:token@example.invalid:8443/lab/vox.git", "git+https://example.invalid:8443/lab/vox.git@abc"),
        ("git@example.invalid:lab/vox.git", "git+https://example.invalid/lab/vox.git@abc"),
        ("ssh://git@example.invalid:22/lab/vox", "git+https://example.invalid/lab/vox@abc"),
        ("file:///home/name/vox", None),
        ("/home/name/vox", None),
        (None, None),
    ],
)
def test_source_url_has_no_credentials_or_local_path(remote_url, expected):
    assert format_source_url(remote_url, "abc") == expected


def test_workflow_has_the_projects_python_and_no_expression_in_a_command():
    steps = yaml.safe_load((ROOT / WORKFLOW_FILE).read_text())["jobs"]["review"]["steps"]
    assert {"python-version": (ROOT / ".python-version").read_text().strip()} in [step.get("with") for step in steps]
    assert not [step for step in steps if "${{" in step.get("run", "")]

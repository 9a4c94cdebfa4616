import shutil

import pytest

from tests.utils.project import Project
from voxrepro.workspace.init import create_workspace


@pytest.fixture(name="template_directory", scope="session")
def create_template_directory(tmp_path_factory):
    create_workspace(directory := tmp_path_factory.mktemp("template"))
    return directory


@pytest.fixture(name="project")
def copy_template(tmp_path, template_directory, fork_server):
    return Project(shutil.copytree(template_directory, tmp_path / "project"), fork_server)

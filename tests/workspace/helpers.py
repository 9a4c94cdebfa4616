"""Shortcuts for the tests of a workspace."""

from voxrepro.workspace.add import RecipeRequest, add_recipe
from voxrepro.workspace.layout import Workspace


def add_to_project(project, name, **options):
    return add_recipe(Workspace(project.root), RecipeRequest(name, **options))


def load_recipe(project, name):
    return Workspace(project.root).get_recipe(name)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_file(path, content="the user's"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path

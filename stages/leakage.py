"""Check that a recipe's test split is not among the training data of the model that it starts from."""

from voxrepro.data.provenance import check_parent_leakage, load_record, write_record
from voxrepro.workspace.layout import Recipe, Workspace
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(recipe: Recipe, run: StageRun) -> None:
    start = recipe.settings.start
    assert start, "Only a recipe with `start` has this stage"
    workspace = Workspace(recipe.workspace.main_root)
    directory = start.resolve_directory(workspace.root, recipe.name)
    parent_data = None
    if directory.name in workspace.params.recipes:
        parent = workspace.get_recipe(directory.name)
        parent_data = parent.data if parent.model_directory.resolve() == directory.resolve() else None
    record = load_record(directory, parent_data)
    check_parent_leakage(record, recipe.data, start.model)
    write_record(run.get_staged_path(recipe.inherited_fingerprints_path), record)


if __name__ == "__main__":
    run_stage(main)

import pytest

from tests.utils.corpus_fixtures import write_beep_table


@pytest.fixture(name="train_beeps", scope="session")
def create_trainer(encoders):
    """Return a function that adds the recipe `beeps`, on a table outside the workspace, runs it and commits it."""

    def train_beeps(project, epoch_count, encoder_directory=encoders / "whisper"):
        write_beep_table(project.root.parent / "recordings")
        project.run_voxrepro(
            "add", "beeps", "--like=slurp_direct", "--corpus=../recordings/beeps.csv", "--preset=quick"
        )
        project.run_voxrepro("remove", "slurp_direct")  # every DVC command would parse its four pipelines
        train = {"epochs": epoch_count, "lr": 0.02, "min_batches": 6, "checkpoint_seconds": 900}
        project.shrink_preset("beeps", encoder_directory, features={"views": 2}, train=train)
        project.run_dvc("repro", "beeps")
        project.commit_files()
        return project

    return train_beeps

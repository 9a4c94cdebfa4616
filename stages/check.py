"""Stop the pipeline before DVC deletes anything, if params.yaml is invalid or a stage would lose a file."""

from voxrepro.utils.atomic import write_file_atomically
from voxrepro.utils.terminal import handle_user_errors
from voxrepro.workspace.dag import CHECK_PATH
from voxrepro.workspace.environment import check_environment
from voxrepro.workspace.layout import Workspace
from voxrepro.workspace.output_guard import check_outputs


def main() -> None:
    workspace = Workspace()
    check_environment(workspace)
    check_outputs(workspace)
    write_file_atomically(workspace.root / CHECK_PATH, "passed\n")


if __name__ == "__main__":
    with handle_user_errors():
        main()

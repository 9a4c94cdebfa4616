"""Training curves, by epoch and by step: DVCLive's files for `dvc plots`, and TensorBoard's if it is installed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from dvclive import Live
from scmrepo.exceptions import SCMError

from voxrepro.utils.errors import UserError

# It receives an epoch's or a step's number, and the metrics there by name.
type CurveWriter = Callable[[int, Mapping[str, float]], None]

STEP_GROUP = "by_step"  # the prefix of the metrics whose x axis is the step, and not the epoch


@contextmanager
def open_dvclive_writer(directory: Path, check_ownership: Callable[[], None]) -> Iterator[CurveWriter]:
    """Yield a writer. `check_ownership` confirms, before the summary is written, that no newer run has started."""
    try:
        # Without `resume`, DVCLive would delete the user's files in `directory`. Its outputs are already deleted.
        live = Live(str(directory), resume=True, dvcyaml=False, save_dvc_exp=False)
    except SCMError:
        raise UserError("DVCLive requires a git commit. Run: git add -A && git commit -m Start") from None

    def write_points(position: int, metrics: Mapping[str, float]) -> None:
        live.step = position
        for name, value in metrics.items():
            live.log_metric(name, value)

    yield write_points
    check_ownership()
    live.summary.pop(STEP_GROUP, None)
    live.end()


@contextmanager
def open_tensorboard_writer(directory: Path) -> Iterator[CurveWriter]:
    """Yield a writer, which does nothing without TensorBoard. It replaces the events of an earlier, resumed run."""
    if not find_spec("tensorboard"):
        yield lambda position, metrics: None
        return
    from tensorboard.summary import Writer

    for path in directory.glob("events.out.tfevents.*"):
        path.unlink()
    with closing(Writer(str(directory))) as writer:

        def write_points(position: int, metrics: Mapping[str, float]) -> None:
            for name, value in metrics.items():
                writer.add_scalar(name, value, position)
            writer.flush()

        yield write_points

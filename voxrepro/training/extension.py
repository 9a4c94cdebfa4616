"""Extending a finished run: with more `epochs` and all else equal, training continues from its last checkpoint."""

import logging
from pathlib import Path

from voxrepro.training.checkpoints import CheckpointStore
from voxrepro.training.config import TrainConfig
from voxrepro.utils.resume_state import discard_directories, lock_directory

log = logging.getLogger(__name__)

_MAX_STORED_RUN_COUNT = 3  # for each recipe and stage; a checkpoint is up to 4 times the size of its model


class FinishedRuns:
    """The last checkpoints of the finished runs that differ from this one only in `epochs`.

    Each is in a directory named `<prefix>-<epochs>`. The prefix's parent holds those of other settings too.
    """

    def __init__(self, prefix: Path, config: TrainConfig) -> None:
        self._prefix = prefix
        self._config = config

    def restore_checkpoint(self, checkpoints: CheckpointStore, warm_start_remedy: str) -> None:
        """Copy the checkpoint of the longest run with fewer epochs to `checkpoints`, unless that has one already.

        `warm_start_remedy` is a format string, with the field `added_count`.
        """
        suffixes = (path.name.rpartition("-")[2] for path in self._prefix.parent.glob(f"{self._prefix.name}-*"))
        epoch_counts = [int(suffix) for suffix in suffixes if suffix.isdecimal() and int(suffix) < self._config.epochs]
        if not (epoch_counts and checkpoints.is_empty):
            return
        finished_count = max(epoch_counts)
        if not self._config.is_extensible:
            added_count = self._config.epochs - finished_count
            log.info(
                f"A cosine schedule depends on epochs, so the finished run of {finished_count} is not continued. "
                + warm_start_remedy.format(added_count=added_count)
            )
            return
        with lock_directory(self._get_directory(finished_count)) as directory:
            if not (finished_checkpoints := CheckpointStore(directory)).is_empty:
                log.info(f"Continuing the finished run of {finished_count} epochs.")
                finished_checkpoints.copy_latest_checkpoint(checkpoints)

    def store_checkpoint(self, checkpoints: CheckpointStore) -> None:
        """Record this run, with its last checkpoint if it can be extended, and delete the oldest records."""
        with lock_directory(self._get_directory(self._config.epochs)) as directory:
            if self._config.is_extensible:
                checkpoints.copy_latest_checkpoint(CheckpointStore(directory))
            directories = sorted(directory.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns, reverse=True)
            discard_directories(directories[_MAX_STORED_RUN_COUNT:])

    def _get_directory(self, epoch_count: int) -> Path:
        return self._prefix.with_name(f"{self._prefix.name}-{epoch_count}")

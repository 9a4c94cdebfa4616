"""Locking and discarding directories of resume state."""

import threading

from voxrepro.utils.resume_state import discard_directories, lock_directory


def test_second_lock_blocks_until_the_first_is_released(tmp_path):
    is_acquired = threading.Event()

    def lock_again():
        with lock_directory(tmp_path / "run"):
            is_acquired.set()

    thread = threading.Thread(target=lock_again)
    with lock_directory(tmp_path / "run"):
        thread.start()
        assert not is_acquired.wait(0.2)
    thread.join()
    assert is_acquired.is_set()


def test_directory_is_discarded_only_when_unlocked(tmp_path):
    with lock_directory(tmp_path / "run") as directory:
        discard_directories([directory])
        assert directory.exists()
    discard_directories([directory])
    assert not directory.exists()

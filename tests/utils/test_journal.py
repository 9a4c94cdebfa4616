"""Resuming jobs from a journal."""

from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from voxrepro.utils.journal import resume_jobs

RECORD_HEADER_BYTES = 12


@given(
    results=st.lists(st.binary(max_size=9), max_size=6),
    truncated_size=st.integers(0, 130),
    garbage=st.sampled_from([b"", bytes(40), b"\xff" * 40]),
)
def test_truncated_journal_repeats_only_the_lost_jobs(tmp_path_factory, results, truncated_size, garbage):
    path = tmp_path_factory.mktemp("journal") / "journal"
    job_counts = []

    def run_jobs(jobs):  # each job is its own result
        job_counts.append(len(jobs))
        return jobs

    assert list(resume_jobs(path, results, run_jobs)) == results

    path.write_bytes(path.read_bytes()[:truncated_size] + garbage)
    record_ends = accumulate(RECORD_HEADER_BYTES + len(result) for result in results)
    lost_count = sum(record_end > truncated_size for record_end in record_ends)
    assert list(resume_jobs(path, results, run_jobs)) == results
    assert job_counts[1] <= lost_count  # the garbage can equal the bytes that it replaces

    assert list(resume_jobs(path, results, run_jobs)) == results
    assert job_counts[2] == 0

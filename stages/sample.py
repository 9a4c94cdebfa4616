"""Generate a sample corpus."""

from voxrepro.synthetic import generate_sample
from voxrepro.workspace.layout import Corpus
from voxrepro.workspace.stage_runner import StageRun, run_stage


def main(corpus: Corpus, run: StageRun) -> None:
    generate_sample(corpus.entry.format, run.get_staged_path(corpus.source_path))


if __name__ == "__main__":
    run_stage(main)

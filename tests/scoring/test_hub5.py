"""Hub5 hypothesis filtering and CTM output, against NIST's programs."""

import random
import shutil

from tests.scoring.sctk import HUB5_GLM_PATH, get_counts, requires_sctk, run_hubscr, run_score_wer, run_sctk_program
from tests.utils.corpus_fixtures import write_switchboard_fixture
from voxrepro.corpora.switchboard import FORMAT, read_extra_files, read_splits
from voxrepro.data.prepared_corpus import STM_FILE
from voxrepro.scoring.factory import create_task
from voxrepro.scoring.hub5 import filter_scored_words, format_ctm

SUBSTITUTES = ["it's", "uh", "[noise]", "th-", "uh-huh", "gonna", "well-known", "at&t", "{", "(so)", "don't"]


def generate_hypothesis(generator, reference):
    """Return `reference` with random deletions and substitutions."""
    words = [word.lower() for word in reference.split() if word.isalpha() and generator.random() > 0.1]
    return " ".join(generator.choice(SUBSTITUTES) if generator.random() < 0.2 else word for word in words)


@requires_sctk
def test_task_counts_match_hubscr_on_the_written_ctm(tmp_path, shared_data):
    """NIST's sample calls replace eval2000. The extra call sw_9 has an empty hypothesis."""
    corpus_directory = write_switchboard_fixture(tmp_path / "corpus")
    glm_path = shutil.copy(shared_data / HUB5_GLM_PATH, next(corpus_directory.rglob("*.glm")))
    stm = (shared_data / "nist-scoring/hubscr/lvc_refe.stm").read_text()
    stm = stm.replace("\n2347", "\nsw_2347").replace("\n3129", "\nen_3129")
    next(corpus_directory.rglob("*.stm")).write_text(stm + "sw_9 A x 1 2 <O> NO\n")
    generator = random.Random(0)
    pairs = [
        (utterance, "" if "sw_9" in utterance.id else generate_hypothesis(generator, utterance.text))
        for utterance in read_splits(corpus_directory)["test"]
    ]
    (tmp_path / "hyp.ctm").write_text(format_ctm(pairs))
    (tmp_path / "ref.stm").write_text(read_extra_files(corpus_directory)[STM_FILE])

    metrics = create_task("text", FORMAT.facts, glm_path).compute_metrics(pairs)
    assert min(get_counts(metrics)) > 0
    assert run_score_wer(tmp_path / "ref.stm", tmp_path / "hyp.ctm", "--glm", glm_path)["wer"] == round(
        metrics["wer"], 3
    )
    run_sctk_program(tmp_path, "ctmValidator.pl", "-l", "english", "-i", "hyp.ctm")  # raises if the CTM is invalid
    assert get_counts(metrics) == run_hubscr(tmp_path, glm_path)


def test_words_that_are_invalid_in_a_ctm_are_replaced():
    assert filter_scored_words("a 747 20- k9") == ["a", "unwritable", "unwritable"]

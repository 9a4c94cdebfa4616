"""Golden tests: each recipe at toy size gives its recorded losses and hypotheses.

The losses are those of the first two epochs from the seeded initialization, with augmentation, masking and dropout.
The hypotheses come from stored weights, because longer training amplifies rounding differences between CPUs.

After a refactoring, adapt tests/golden/driver.py and keep the expected values. After a deliberate change to a preset
or to the order of random draws, rewrite them and review the diff:

    python -m tests.golden [--preset quick|full] [--retrain] RECIPE...
"""

from functools import cache

import pytest

from tests.golden import driver, expected_values
from tests.golden.expected_values import PRESETS
from tests.utils import presets

TOLERANCE = 1e-4  # absolute, for a loss or a log score, each of which is a mean over tokens
# By encoder kind: the tolerances of the second epoch's training loss and of the validation losses.
# With max pooling and ReLU, rounding occasionally changes a gradient, which has moved a later loss by 6e-5.
# A CRDNN also has biases before batch norms. Their gradient is only rounding error, which Adam scales up to the
# learning rate. A batch norm cancels them only in training mode, and validation losses have differed by 9e-4.
ENCODER_TOLERANCES = {"conformer": (1e-3, 1e-3), "crdnn": (1e-3, 1e-2)}

pytestmark = [pytest.mark.parametrize("preset", PRESETS), pytest.mark.parametrize("name", presets.RECIPE_NAMES)]


@pytest.fixture(name="run_recipe", scope="module")
def create_recipe_runner():
    with driver.start_worker() as worker:

        @cache
        def run_in_worker(name, preset):
            weights = expected_values.read_search_weights(name, preset)
            return worker.submit(driver.run_recipe, name, preset, weights).result()

        yield run_in_worker


def assert_losses_close(actual, expected, encoder_kind=None):
    train_tolerance, valid_tolerance = ENCODER_TOLERANCES.get(encoder_kind, (TOLERANCE, TOLERANCE))
    assert actual["train_losses"][0] == pytest.approx(expected["train_losses"][0], abs=TOLERANCE)
    assert actual["train_losses"] == pytest.approx(expected["train_losses"], abs=train_tolerance)
    assert actual["valid_losses"] == pytest.approx(expected["valid_losses"], abs=valid_tolerance)


def test_first_losses_match_expected_values(run_recipe, name, preset):
    actual, expected = run_recipe(name, preset), expected_values.read_results(name, preset)
    assert actual.keys() == expected.keys()
    encoder = presets.read_settings(name, preset)["model"]["encoder"]
    assert_losses_close(actual, expected, encoder and encoder["kind"])
    for network in expected.keys() & {"language_model", "text_model"}:
        assert_losses_close(actual[network], expected[network])


def test_hypotheses_and_log_scores_match_expected_values(run_recipe, name, preset):
    expected = [
        [hypothesis | {"log_score": pytest.approx(hypothesis["log_score"], abs=TOLERANCE)} for hypothesis in nbest]
        for nbest in expected_values.read_results(name, preset)["hypotheses"]
    ]
    assert run_recipe(name, preset)["hypotheses"] == expected

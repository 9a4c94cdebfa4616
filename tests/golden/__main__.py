"""Rewrites the expected values after a deliberate change: python -m tests.golden [--retrain] RECIPE..."""

import argparse
import math
import sys

import numpy as np

from tests.golden import driver, expected_values, inputs
from tests.utils.presets import RECIPE_NAMES

PERTURBATION = 1e-4  # of each weight: about a thousand times the rounding error of fp32


def has_margin(worker, name, preset, weights, results):
    """Return whether the hypotheses stay the same when noise is added to `weights`, and when it is subtracted."""
    for sign in (1, -1):
        perturbed_weights = {
            key: weight.astype(np.float32) + sign * inputs.create_generator(key).normal(0, PERTURBATION, weight.shape)
            for key, weight in weights.items()
        }
        perturbed_results = worker.submit(driver.run_recipe, name, preset, perturbed_weights).result()
        if extract_tokens(perturbed_results) != extract_tokens(results):
            return False
    return all(math.isfinite(hypothesis["log_score"]) for nbest in results["hypotheses"] for hypothesis in nbest)


def extract_tokens(results):
    return [[hypothesis["tokens"] for hypothesis in nbest] for nbest in results["hypotheses"]]


def rewrite_expected_values(worker, name, preset, should_retrain, epoch_count):
    """Return whether the values were written. They are not if a near-tie would make the test flaky."""
    if should_retrain or not expected_values.get_weights_path(name, preset).exists():
        weights = worker.submit(driver.train_search_weights, name, preset, epoch_count).result()
    else:
        weights = expected_values.read_search_weights(name, preset)
    results = worker.submit(driver.run_recipe, name, preset, weights).result()
    if not has_margin(worker, name, preset, weights, results):
        return False
    expected_values.write_search_weights(name, preset, weights)
    expected_values.write_results(name, preset, results)
    print(f"Wrote {expected_values.get_results_path(name, preset)}", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser("python -m tests.golden", description="Rewrite the golden tests' expected values.")
    parser.add_argument("names", nargs="+", choices=RECIPE_NAMES, metavar="RECIPE")
    parser.add_argument("--preset", choices=expected_values.PRESETS, help="default: both")
    parser.add_argument(
        "--retrain", action="store_true", help="also the search weights, after a change to their shapes"
    )
    parser.add_argument("--epochs", type=int, default=80, help="for the search weights (default: 80)")
    arguments = parser.parse_args()
    presets = [arguments.preset] if arguments.preset else expected_values.PRESETS
    with driver.start_worker() as worker:
        failures = [
            f"{name} ({preset})"
            for name in arguments.names
            for preset in presets
            if not rewrite_expected_values(worker, name, preset, arguments.retrain, arguments.epochs)
        ]
    if failures:
        sys.exit(
            f"Not written, because of a near-tie or a non-finite log score: {', '.join(failures)}. "
            "Run again with --retrain and another value of --epochs."
        )


if __name__ == "__main__":
    main()

"""Runners for `voxrepro score wer` and for NIST's Scoring Toolkit (SCTK), which is its reference implementation.

Counts are lists of [reference words, substitutions, deletions, insertions].
"""

import json
import re
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from voxrepro.cli.commands import app

SCTK_DIRECTORY = Path("/usr/lib/sctk/bin")
HUB5_GLM_PATH = Path("nist-scoring/glm/en20000405_hub5.glm")  # relative to the shared data directory

requires_sctk = pytest.mark.skipif(not SCTK_DIRECTORY.is_dir(), reason="requires Debian's package sctk")


def run_score_wer(*arguments):
    result = CliRunner().invoke(app, ["score", "wer", "--json", *map(str, arguments)], catch_exceptions=False)
    return json.loads(result.stdout)


def get_counts(metrics):
    return [metrics[name] for name in ("words", "substitutions", "deletions", "insertions")]


def parse_sctk_counts(report_path):
    summary_line = re.search(r"\| *Sum .*", report_path.read_text())[0]
    _, word_count, _, *error_counts = map(int, re.findall(r"\d+", summary_line)[:6])
    return [word_count, *error_counts]


def run_sctk_program(directory, program, *arguments):
    """Return the program's standard output."""
    command = [SCTK_DIRECTORY / program, *arguments]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True).stdout.decode(errors="replace")


def run_hubscr(directory, glm_path):
    """Return the counts of hubscr.pl for ref.stm and hyp.ctm in `directory`."""
    options = ["-p", SCTK_DIRECTORY, "-V", "-l", "english", "-h", "hub5", "-g", glm_path]
    run_sctk_program(directory, "hubscr.pl", *options, "-r", "ref.stm", "hyp.ctm")
    return parse_sctk_counts(directory / "hyp.ctm.filt.raw")

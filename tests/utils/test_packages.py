"""The commands that need a package which the install lacks."""

import sys

import pytest

from voxrepro.cli.commands import main


@pytest.mark.parametrize("arguments", [["predict", "model.onnx", "a.wav"], ["export", ".", "model.onnx"]])
def test_missing_onnxruntime_gives_one_message(tmp_path, monkeypatch, arguments):
    (tmp_path / "model.onnx").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr("sys.argv", ["voxrepro", *arguments])
    monkeypatch.setattr("voxrepro.utils.terminal._LOGGER_NAMES", ())  # their handlers would outlast the test
    with pytest.raises(SystemExit, match=r"^Error: ONNX files need onnxruntime, .* Python 3\.14 "):
        main()

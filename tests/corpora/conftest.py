import pytest


@pytest.fixture(autouse=True)
def use_temporary_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXREPRO_CACHE", str(tmp_path / "cache"))

import pytest


@pytest.fixture(name="cache_directory", autouse=True)
def use_temporary_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXREPRO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"

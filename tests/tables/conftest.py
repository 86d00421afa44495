import pytest


@pytest.fixture
def data_root(tmp_path, monkeypatch):
    monkeypatch.setenv("AGRUPA_DATA_ROOT", str(tmp_path))
    return tmp_path

import httpx
import pytest

from agrupa import settings
from tests.support import ROOT, Server


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/box",
            {"pod/memory.max": "900000000", "pod/box/memory.max": "max", "pod/box/cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/box\n2:cpu,cpuacct:/box",
            {
                "memory/memory.limit_in_bytes": "900000000",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_defaults_follow_the_cgroup(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(settings, "CGROUP", tmp_path)
    monkeypatch.setattr(settings, "MEMBERSHIP", tmp_path / "membership")
    found = settings.Settings()
    assert (found.threads, found.large_jobs, found.host) == (1, 1, "127.0.0.1")
    assert 0 < found.budget < 400_000_000


def test_a_kubernetes_service_link_is_no_port(monkeypatch):
    monkeypatch.setenv("AGRUPA_PORT", "tcp://127.0.0.1:80")
    assert settings.Settings().port == 8000


def test_every_setting_is_documented():
    manual = (ROOT / "docs/operating.md").read_text("utf-8")
    assert [name for name in settings.Settings.model_fields if f"`AGRUPA_{name.upper()}`" not in manual] == []


def test_workers_use_the_servers_settings_and_not_the_environment():
    # The server's --port overrides this variable, which would stop any worker that read it.
    with Server(port="not a number", max_jobs=1) as server:
        response = httpx.post(f"{server.url}/kmeans", json={"data": [0, 1, 9], "k": 2}, trust_env=False)
    assert response.json()["labels"] == [0, 0, 1]

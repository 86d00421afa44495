import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import httpx
import numba
import pytest

from agrupa.kernels.simd import LANES
from tests.support import ROOT, Server, response_model, wait_until

CASES = [
    json.loads(line)
    for file in sorted((ROOT / "tests/reference").glob("*.jsonl"))
    for line in file.read_text("utf-8").splitlines()
]


def follow(value, steps):
    for place, step in enumerate(steps):
        if step == "*":
            return [follow(item, steps[place + 1 :]) for item in value]
        value = value[int(step) if isinstance(value, list) else step]
    return value


def assert_close(found, expected, case):
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, case)
    elif type(expected) not in (int, float):
        assert found == expected
    else:
        assert found == pytest.approx(expected, rel=case.get("rtol", 1e-9), abs=case.get("atol", 1e-12))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["title"])
def test_reference_values(client, case):
    check(client, case)


def test_a_first_start_compiles_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    server = Server(cache_dir=tmp_path, max_jobs=1)
    with ExitStack() as stack, httpx.Client(base_url=server.url, trust_env=False) as client:
        stack.push(server)
        wait_until(lambda: "Compiling" in server.log, 60)
        early = [client.get("/health"), client.get("/ready"), client.post("/distances", json={"data": [1]})]
        assert [response.status_code for response in early] == [200, 503, 503]
        # These kernels are built on narrow vectors. Without AVX-512, so are those of every other test.
        if LANES == 16:
            wait_until(lambda: client.get("/ready").is_success, 240)
            assert server.log.count("Compiling") == 1
            for case in CASES:
                check(client, case)


def test_a_damaged_cache_is_replaced_and_is_all_that_is_written(tmp_path, monkeypatch):
    sound = Path(numba.config.CACHE_DIR)
    shutil.copytree(sound, tmp_path / sound.name)
    next(tmp_path.rglob("*.nbc")).write_bytes(b"")
    monkeypatch.delenv("MPLCONFIGDIR")
    with Server(cache_dir=tmp_path, cache_seed=sound.parent, max_jobs=1) as server:
        request = {"data": [1, 2, 9], "k": 2, "plots": ["scatter"]}
        assert httpx.post(f"{server.url}/kmeans", json=request, timeout=60, trust_env=False).is_success
        assert server.metric("worker_restarts_total") == 0
    assert (tmp_path / "matplotlib").is_dir()


def check(client, case):
    body = case.get("text") or json.dumps(case["request"])
    headers = {"Content-Type": case.get("media_type", "application/json")}
    response = client.post(case["endpoint"], content=body, headers=headers)
    answer = response.json()

    assert response.status_code == case.get("status", 200), answer
    for path, expected in case.get("values", {}).items():
        assert_close(follow(answer, path.split(".")), expected, case)
    assert set(case.get("warnings", [])) <= {warning["code"] for warning in answer.get("warnings", [])}
    assert all(word.lower() in response.text.lower() for word in case.get("words", []))
    if response.is_success:
        response_model(response.url.path[1:]).model_validate(answer, extra="forbid")

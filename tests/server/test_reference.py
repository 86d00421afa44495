import json
import shutil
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


def test_a_first_start_compiles_says_so_and_agrees(tmp_path, monkeypatch):
    if LANES == 16:
        # With no AVX-512, the kernels are built on vectors of another width.
        monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    else:
        # Every other test has that width here, so a start that was cut off before its last step will do.
        cache = Path(numba.config.CACHE_DIR)
        shutil.copytree(cache, tmp_path / cache.name, ignore=shutil.ignore_patterns("complete-*"))
    monkeypatch.delenv("MPLCONFIGDIR")
    server = Server(cache_dir=tmp_path, max_jobs=1)
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        wait_until(lambda: "Compiling" in server.log, 60)
        early = [client.get("/health"), client.get("/ready"), client.post("/distances", json={"data": [1]})]
        with server:
            assert [response.status_code for response in early] == [200, 503, 503]
            assert server.log.count("Compiling") == 1
            for case in CASES:
                check(client, case)
            # The cache folder must be all that the service writes to.
            assert client.post("/kmeans", json={"data": [1, 2, 9], "k": 2, "plots": ["scatter"]}).is_success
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

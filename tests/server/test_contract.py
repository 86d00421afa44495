"""Outside tools, driven by the OpenAPI document alone."""

import importlib
import os
import subprocess

import pytest

from tests.server.test_http import DOCUMENT
from tests.support import BIN, ROOT


def run(*command, folder):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "NO_PROXY": "127.0.0.1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def test_schemathesis_finds_no_5xx_and_nothing_outside_the_schema(server, tmp_path):
    # A generated `timeout` may be far too short for any job.
    allowed = '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "504"]\n'
    (tmp_path / "schemathesis.toml").write_text(allowed)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [
        "--seed=1",
        "--max-examples=30",
        f"--checks={checks}",
        "--phases=examples,fuzzing",
        "--suppress-health-check=all",
    ]
    run(
        BIN / "schemathesis",
        "run",
        ROOT / "openapi/openapi.json",
        f"--url={server.url}",
        *options,
        folder=tmp_path,
    )


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    run(
        BIN / "openapi-python-client",
        "generate",
        f"--path={ROOT}/openapi/openapi.json",
        "--meta=none",
        folder=folder,
    )
    return folder


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("distances", "Distances"),
        ("hierarchical", "Hierarchical"),
        ("kmeans", "KMeans"),
        ("validate", "Validate"),
        ("anova", "Anova"),
    ],
)
def test_a_generated_client_calls_the_endpoint(server, generated, monkeypatch, name, model):
    monkeypatch.syspath_prepend(generated)
    package, models, endpoint = (
        importlib.import_module(f"agrupa_client{part}") for part in ("", ".models", f".api.analyses.{name}")
    )
    example = DOCUMENT["paths"][f"/{name}"]["post"]["requestBody"]["content"]["application/json"]["example"]
    client = package.Client(server.url, httpx_args={"trust_env": False})
    answer = endpoint.sync(client=client, body=getattr(models, f"{model}Request").from_dict(example))
    assert isinstance(answer, getattr(models, f"{model}Response"))
    assert answer.n == 15

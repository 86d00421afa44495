import csv
import gzip
import io
import json
import re
import subprocess

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_iris, load_wine
from sklearn.feature_selection import f_classif
from sklearn.metrics import silhouette_score

from tests.support import ARROW, BIN, ROOT, Server, arrow_bytes, wait_until

DOCUMENT = json.loads((ROOT / "openapi/openapi.json").read_text())
POSTS = [path for path, methods in DOCUMENT["paths"].items() if "post" in methods]


def test_openapi_file_is_current():
    assert json.loads(subprocess.check_output([BIN / "agrupa", "openapi"])) == DOCUMENT, "run `make openapi`"


def test_the_stored_document_is_served(client):
    assert client.get("/openapi.json").json() == DOCUMENT


def test_the_serving_process_loads_no_kernels_and_no_tables(client, server):
    assert client.post("/distances", json={"data": [1]}).is_success
    mapped = " ".join(region.path for region in psutil.Process(server.process.pid).memory_maps())
    assert "pydantic_core" in mapped
    assert [name for name in ("llvmlite", "pyarrow", "matplotlib", "numpy") if name in mapped] == []


def test_metrics_name_routes_and_never_other_paths(client, server):
    labels = ['"/columns",status="200"', '"/columns",status="405"', '"other",status="404"']

    def counts():
        return [server.metric(f"requests_total{{endpoint={label}}}") for label in labels]

    expected = [count + 1 for count in counts()]
    client.post("/columns", json={"data": [1, 2]})
    assert client.get("/columns").headers["Allow"] == "POST"
    client.post("/column")
    wait_until(lambda: counts() == expected)


@pytest.mark.parametrize("path", POSTS)
def test_documented_example_succeeds(client, path):
    example = DOCUMENT["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"]
    assert client.post(path, json=example).status_code == 200


def swagger_assets(client):
    return re.findall(r'(?:src|href)="(?!data:)([^"]+)"', client.get("/docs").text)


def test_swagger_needs_no_internet(client):
    addresses = swagger_assets(client)
    assert len(addresses) >= 2
    assert all("//" not in address and client.get(address).is_success for address in addresses)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_real_data_through_all_five_endpoints(client, load):
    rows, classes = load(return_X_y=True)

    def post(path, **options):
        return client.post(
            path, params=options, content=arrow_bytes(rows), headers={"Content-Type": ARROW}
        ).json()

    labels = json.dumps(classes.tolist())
    assert post("/distances", layout="condensed")["condensed"] == pytest.approx(pdist(rows))
    assert np.array(post("/hierarchical")["linkage_matrix"])[-20:, 2] == pytest.approx(
        linkage(rows, "ward")[-20:, 2]
    )
    assert post("/kmeans", k=3)["wcss"] == pytest.approx(
        {150: 78.85144142614601, 178: 2370689.686782968}[len(rows)]
    )
    assert post("/validate", labels=labels)["silhouette"]["mean"] == pytest.approx(
        silhouette_score(rows, classes)
    )
    assert [v["f"] for v in post("/anova", labels=labels)["variables"]] == pytest.approx(
        f_classif(rows, classes)[0]
    )


@pytest.mark.parametrize("count", [1, 3, 1500])
def test_matrices_stream_in_every_format(client, rng, count):
    rows = rng.normal(size=(count, 3))

    def post(accept, **options):
        return client.post(
            "/distances", json={"data": rows.tolist(), **options}, headers={"Accept": accept}
        ).content

    condensed = pa.ipc.open_stream(post(ARROW, layout="condensed")).read_all()
    square = pa.ipc.open_stream(post(ARROW)).read_all()
    np.testing.assert_allclose(condensed["distance"], pdist(rows))
    np.testing.assert_allclose(np.array(square.columns[1:]), cdist(rows, rows))
    np.testing.assert_allclose(json.loads(post("application/json"))["matrix"], cdist(rows, rows))
    written = np.loadtxt(io.BytesIO(post("text/csv")), delimiter=",", skiprows=1, ndmin=2)
    np.testing.assert_allclose(written[:, 1:], cdist(rows, rows))
    assert json.loads(square.schema.metadata[b"agrupa"])["metric"] == "euclidean"


def test_csv_result_keeps_formulas_as_text(client):
    request = {
        "data": [1, None, 2, 9, 10],
        "ids": ["=1+1", "@a", "-2", "Zé", 'a,"b"'],
        "k": 2,
        "missing": "drop",
    }
    response = client.post("/kmeans", json=request, headers={"Accept": "text/csv"})
    rows = list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert [row[:2] for row in rows] == [
        ["id", "cluster"], ["'=1+1", "0"], ["'@a", ""], ["'-2", "0"], ["Zé", "1"], ['a,"b"', "1"],
    ]  # fmt: skip
    assert response.content.startswith(b"\xef\xbb\xbf")
    assert response.headers["Agrupa-Warnings"] == "rows_dropped"


def test_form_upload(client):
    files = {"file": ("t.csv", "a;b\n1,5;2\n2,5;2\n9;9\n", "application/vnd.ms-excel")}
    assert client.post("/kmeans", files=files, data={"options": '{"k": 2}'}).json()["centroids"] == [
        [2, 2],
        [9, 9],
    ]


def test_gzip_both_ways(client):
    body = gzip.compress(json.dumps({"data": [0, 3]}).encode())
    response = client.post("/distances", content=body, headers={"Content-Encoding": "gzip"})
    assert response.headers["Content-Encoding"] == "gzip"
    assert response.json()["matrix"] == [[0, 3], [3, 0]]
    plain = client.post("/distances", json={"data": [0, 3]}, headers={"Accept-Encoding": "gzip;q=0"})
    assert "Content-Encoding" not in plain.headers


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/nowhere", "{}", {}, 404),
        ("/health", "{}", {}, 405),
        ("/kmeans", "", {}, 400),
        ("/kmeans", "[]", {}, 422),
        ("/kmeans", '{"data": [1, 2], "k": NaN}', {}, 422),
        ("/kmeans", '{"data": ["\\ud800"], "k": 1}', {}, 400),
        ("/kmeans", "[" * 100_000, {}, 413),
        ("/kmeans", "x", {"Content-Type": "application/xml"}, 415),
        ("/kmeans", "x", {"Content-Encoding": "br"}, 415),
        ("/kmeans", "x", {"Content-Encoding": "gzip"}, 400),
        ("/kmeans", "x", {"Content-Type": ARROW}, 400),
        ("/kmeans", "x", {"Content-Type": "application/vnd.apache.parquet"}, 400),
        ("/kmeans", "PK\x03\x04", {"Content-Type": "application/octet-stream"}, 400),
        ("/kmeans", "x", {"Content-Type": "multipart/form-data; boundary=b"}, 400),
        ("/kmeans", "{}", {"Accept": "application/xml"}, 406),
        ("/kmeans?k=2&k=3", "a\n1", {"Content-Type": "text/csv"}, 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_failures_are_problem_documents(client, path, body, headers, status):
    response = client.post(path, content=body, headers=headers)
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert response.headers["Content-Type"] == "application/problem+json"


def test_log_has_request_ids_and_no_user_data(client, server):
    headers = {"Content-Type": "text/csv", "X-Request-ID": "trace-42"}
    response = client.post("/kmeans?k=2&id_column=Zebulon", content="pay\n1\nZebulon\n3\n", headers=headers)
    client.get("/Zebulon")
    client.post("/kmeans?k=1", content=b"a\n\x81\xff\n", headers={"Content-Type": "text/csv"})
    assert all(line.startswith("{") for line in server.log.splitlines())
    wait_until(lambda: "trace-42" in server.log)
    assert response.headers["X-Request-ID"] == "trace-42"
    assert "Zebulon" not in server.log + client.get("/metrics").text
    assert server.metric('refusals_total{code="unknown_column"}') >= 1


def test_cors_is_off_by_default(client):
    assert (
        "Access-Control-Allow-Origin"
        not in client.get("/health", headers={"Origin": "https://a.example"}).headers
    )


def test_keys_cors_and_root_path_on_a_platform_with_variables_of_its_own():
    settings = {
        "variables": {"WEB_CONCURRENCY": "2", "AGRUPA_PORT": "tcp://127.0.0.1:80"},
        "api_keys": "one, two",
        "cors_origins": "https://a.example",
        "root_path": "/under",
        "max_jobs": 1,
    }
    with Server(**settings) as server, httpx.Client(base_url=server.url, trust_env=False) as client:

        def status(authorization):
            return client.post(
                "/distances", json={"data": [1]}, headers={"Authorization": authorization}
            ).status_code

        assert [status(value) for value in ("", "Bearer on", "Basic one", "Bearer two")] == [
            401,
            401,
            401,
            200,
        ]
        allowed = client.get("/health", headers={"Origin": "https://a.example"})
        assert allowed.headers["Access-Control-Allow-Origin"] == "https://a.example"
        assert client.get("/openapi.json").json()["servers"] == [{"url": "/under"}]
        for address in swagger_assets(client):
            assert not address.startswith("/")
            assert client.get(address).is_success
            assert client.get(f"/under/{address}").is_success
        assert client.get("/under").headers["Location"] == "/under/"
        assert client.get("/under/").text == client.get("/").text
        assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}

"""A model is sent as the file that it was saved to."""

import json

import pytest

TABLE = "x,y\n1,2\n1,1\n8,9\n9,9\n"


@pytest.fixture
def answer(client):
    return client.post("/kmeans?k=2", files={"file": TABLE}).json()


@pytest.mark.parametrize(
    ("path", "part"),
    [("assign", "model"), ("assign", "options"), ("kmeans", "previous"), ("kmeans", "options")],
)
def test_as_a_part(client, answer, path, part):
    for saved in (answer["model"], answer):
        files = {"file": TABLE, part: ("model.json", "\ufeff" + json.dumps(saved, indent=2))}
        assert client.post(f"/{path}", files=files).json()["labels"] == [0, 0, 1, 1]


def test_in_a_json_body(client, answer):
    model = answer["model"]
    for body in (model, {"model": model}, {"model": answer}):
        assert client.post("/assign", json=body | {"data": [[9, 8]]}).json()["labels"] == [1]


def test_export_takes_it_in_every_way(client, answer):
    text = json.dumps(answer["model"])
    sql = client.post("/export", json={"model": answer["model"], "table": "t"}).json()["sql"]
    assert client.post("/export?table=t", files={"model": text}).json()["sql"] == sql
    assert (
        client.post("/export?table=t", content=text, headers={"Accept": "application/sql"}).text == sql + "\n"
    )

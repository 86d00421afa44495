import json

import numpy as np
import pandas as pd
import pytest

import agrupa
from agrupa.analyses import opening

CSV = "x,group\n1,a\n2,a\n4,a\n8,b\n9,b\n"
WEIGHTS = [1, 2, 3, 1.5, 0.5]


@pytest.fixture
def weights_seen(monkeypatch):
    seen = []
    with_weights = opening.with_weights
    monkeypatch.setattr(
        opening,
        "with_weights",
        lambda table, weights: seen.append(list(weights)) or with_weights(table, weights),
    )
    return seen


def test_weights_beside_a_file(service, weights_seen):
    for given in ("1,2,3,1.5,0.5", json.dumps(WEIGHTS)):
        service.file(f"anova?label_column=group&weights={given}", CSV)
    parts = {"options": json.dumps({"label_column": "group", "weights": WEIGHTS}), "file": CSV}
    form = "".join(
        f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n'
        for name, text in parts.items()
    )
    service.file("anova", form + "--b--\r\n", "multipart/form-data; boundary=b")
    assert weights_seen == [WEIGHTS] * 3
    assert service.refusal("anova?label_column=group&weights=1,2,x,1,1", CSV).errors[0]["option"] == "weights"


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_weights_from_python(weights_seen, kind):
    agrupa.run("anova", [1, 2, 4, 8, 9], labels=list("aaabb"), weights=kind(WEIGHTS))
    assert weights_seen == [WEIGHTS]


def test_the_weight_is_never_the_id(service):
    answer = service.file("columns?weight_column=number", "number,x\n3,1\n1,5\n2,2\n")
    assert (answer["ids"], answer["columns"][0]["role"]) == (None, "weight")


@pytest.mark.parametrize("cell", ["-1", "many"])
def test_columns_lists_a_faulty_weight(service, cell):
    answer = service.file("columns?weight_column=w", f"w,x\n3,1\n{cell},5\n2,2\n")
    assert [(fault["column"], fault["row"]) for fault in answer["errors"]] == [("w", 1)]


def test_weights_alone_are_no_sign_of_totals(service):
    table = "x,y,w\n1.5,3,1\n2.5,4,1\n4.5,1,1\n"
    assert service.file("columns?weight_column=w", table + "2,,3\n")["n"] == 4
    for last in ("8.5,8,3", "8.5,8,1", "8.5,8,"):
        assert service.refusal("columns?weight_column=w", f"{table}{last}\n").code == "totals_row"


def test_a_labelled_total_needs_no_weight(service):
    table = "name,x,w,group\np,1,2,a\nq,2,1,a\nr,8,1,b\ns,9,3,b\nTotal,20,,\n"
    assert service.file("anova?weight_column=w&label_column=group", table)["n"] == 4

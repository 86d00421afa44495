"""A method needs nothing outside its own class: the one in docs/developing.md gets all that the others have."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from agrupa.analyses.catalogue import CATALOGUE, endpoint_of
from agrupa.methods.base import NOISE
from agrupa.methods.predictors import Prototypes
from agrupa.methods.registry import METHODS
from agrupa.operations.openapi import document
from tests.support import ROOT

LINE = np.concatenate([np.linspace(0, 1, 30), np.linspace(9, 10, 30)])[:, None]


@pytest.fixture
def register(monkeypatch):
    def registered(method):
        monkeypatch.setitem(METHODS, method.name, method)
        monkeypatch.setitem(CATALOGUE, method.name, endpoint_of(method))

    return registered


@pytest.fixture
def bands():
    names = {}
    exec(re.search(r"```python\n([^`]*)```", (ROOT / "docs/developing.md").read_text("utf-8"))[1], names)
    return names["Bands"]


def test_the_documented_method_gets_the_shared_figures(service, register, bands):
    register(bands)
    assert service("bands", **bands.example)["labels"] == [0, 0, 1, 1]
    answer = service("bands", data=LINE, k="auto", include=["profiles", "stability"], plots=["scatter"])
    assert answer["labels"] == [0] * 30 + [1] * 30
    assert answer["silhouette"]["mean"] == pytest.approx(silhouette_score(LINE, answer["labels"]))
    assert [profile["numeric"][0]["mean"] for profile in answer["profiles"]] == pytest.approx([0.5, 9.5])
    assert answer["stability"]["mean"] > 0.75
    assert list(answer["plots"]) == ["scatter"]
    assert "/bands" in document()["paths"]


def test_a_method_may_have_noise_probabilities_and_a_model(service, register, bands):
    class WithEnds(bands):
        finds_noise = True

        def fit(self, batch, k):
            found = super().fit(batch, k)
            labels = found.labels.copy()
            labels[[0, -1]] = NOISE
            predictor = Prototypes(batch.points[[1, -2]], np.arange(2))
            return replace(
                found, labels=labels, memberships=np.eye(2)[found.labels] * 0.8, predictor=predictor
            )

    register(WithEnds)
    answer = service("bands", data=LINE, k=2)
    assert answer["labels"] == [-1, *[0] * 29, *[1] * 29, -1]
    assert (answer["noise"], answer["sizes"]) == (2, [29, 29])
    assert answer["certainty"] == [0.8] * 60
    assert answer["silhouette"]["mean"] == pytest.approx(silhouette_score(LINE[1:-1], answer["labels"][1:-1]))
    assert service("assign", model=answer["model"], data=[8, 2])["labels"] == [1, 0]

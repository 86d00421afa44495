import re
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest

from agrupa.render.plots.labels import labels
from agrupa.render.plots.style import PALETTE
from agrupa.schemas.table import Plot
from benchmarks.generated import planted
from tests.support import ARROW, arrow_bytes

PLOTS = list(get_args(Plot))
NAMES = ["<b>", "$x$", "_José & “Zé”", "</svg><script>", "a\x01b"]
SMALL = {"name": NAMES, "<i>$y$": [1, 2, 3, 10, 11], "z": [5, 4, 6, 1, 0]}


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_names_appear_as_typed(service):
    plots = service("hierarchical", data=SMALL, k=2, plots=PLOTS)["plots"]
    for name in ("dendrogram", "scatter", "heatmap"):
        assert {*NAMES[:4], "a b"} <= set(texts(plots[name]))
    assert any(text.startswith("<i>$y$") for text in texts(plots["profiles"]))
    assert "k = 2" in texts(plots["elbow"])


def test_a_cluster_keeps_its_colour(service):
    plots = service("hierarchical", data=SMALL, k=2, plots=PLOTS)["plots"]
    for name in set(PLOTS) - {"elbow"}:
        assert [colour.lower() in plots[name] for colour in PALETTE[:3]] == [True, True, False]


@pytest.mark.parametrize(("linkage", "k"), [("ward", 4), ("single", 150)])
def test_large_tables_and_chains_stay_small(roomy_service, rng, linkage, k):
    rows = planted(rng, 30_000, 3, 4, 6)[0] if linkage == "ward" else np.cumsum(np.arange(30_000.0))[:, None]
    answer = roomy_service.file(
        f"hierarchical?linkage={linkage}&k={k}&plots={','.join(PLOTS)}", arrow_bytes(rows), ARROW
    )
    assert max(map(len, answer["plots"].values())) < 1_000_000
    assert any(re.fullmatch(r"\([\d,]+ rows\)", text) for text in texts(answer["plots"]["dendrogram"]))
    assert "sampled" in roomy_service.warnings(answer)


@pytest.mark.parametrize(
    ("request_", "axis"),
    [
        ({"data": {"age": [1, 2, 9, 10]}}, "age"),
        (
            {"data": [[0, 0, 0], [1, 1, 1], [8, 8, 8], [9, 9, 9]]},
            "Principal component 1 (100% of the variance)",
        ),
        ({"distances": [1, 8, 9, 7, 8, 1]}, "Principal coordinate 1 (100% of the variance)"),
    ],
)
def test_scatter_axes(service, request_, axis):
    assert axis in texts(service("kmedoids", k=2, plots=["scatter"], **request_)["plots"]["scatter"])


def test_an_image_can_be_the_body_and_repeats_exactly(service):
    body = service.body(data=SMALL, k=2, plots=["silhouette", "scatter"])
    assert service.raw("kmeans", body, accept="image/png").startswith(b"\x89PNG")
    svg = service.raw("kmeans", body, accept="image/svg+xml")
    assert "Silhouette width" in texts(svg)
    assert svg == service.raw("kmeans", body, accept="image/svg+xml")


def test_a_plot_that_cannot_be_drawn_says_why(service):
    assert "/hierarchical" in service.refusal("kmeans", data=SMALL, k=2, plots=["dendrogram"]).detail


def test_every_leaf_is_named_up_to_300_rows(service, rng):
    ids = [f"gene {row}" for row in range(300)]
    plots = service(
        "hierarchical", data=rng.normal(size=(300, 4)), ids=ids, k=3, plots=["dendrogram", "clustermap"]
    )["plots"]
    assert set(ids) <= set(texts(plots["dendrogram"]))
    assert {*ids, "x0", "x3"} <= set(texts(plots["clustermap"]))


def test_long_names_that_differ_in_the_middle_stay_apart():
    kinds = ("roupas", "móveis", "alimentação", "alimentação de animais")
    short = labels([f"Valor médio das compras de {kind} no último ano (R$)" for kind in kinds])
    assert len(set(short)) == 4
    assert "roupas" in short[0]
    assert "móveis" in short[1]


def test_different_names_never_share_a_label(rng):
    for most in (8, 16, 32):
        names = list({" ".join(rng.choice(["ab", "abc", "a" * 20], rng.integers(1, 9))) for _ in range(200)})
        assert len(set(labels(names, most))) == len(names)

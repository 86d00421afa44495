from xml.etree import ElementTree

import numpy as np
import pytest

from agrupa.analyses.result import Subject
from agrupa.evaluate.groups import Groups
from agrupa.methods.base import Clustering
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import InMemory
from agrupa.render.pictures import Artist
from agrupa.render.plots.style import GREY, PALETTE

ROWS = [1, 2, 3, 4, 60, 21, 22, 23, 24, -40]


@pytest.mark.parametrize("width", [1, 2])
def test_the_scatter_plot_shows_noise_in_grey(width):
    batch = Batch.of_points(np.array(ROWS, float)[:, None].repeat(width, axis=1))
    labels = np.array([0, 0, 0, 0, -1, 1, 1, 1, 1, -1])
    artist = Artist(Subject(batch, Groups.of_clustering(InMemory(batch), Clustering(2, labels), [0, 1])))
    svg = artist.draw("scatter", "svg").decode()
    styles = [dot.get("style") for dot in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}use")]
    # The legend has one more of each.
    assert [sum(f"fill: {colour.lower()}" in style for style in styles) for colour in (GREY, PALETTE[0])] == [
        3,
        5,
    ]
    assert ">noise<" in svg
    assert "elbow" not in artist.report_plots


def test_density_has_the_plots_that_need_no_k_and_no_tree(service):
    names = ["scatter", "profiles", "silhouette", "heatmap"]
    plots = service("density", data=ROWS, eps=2, min_samples=3, plots=names)["plots"]
    assert all(PALETTE[1].lower() in plots[name] for name in names)
    only_noise = service("density", data=ROWS, eps=0.1, plots=["scatter", "heatmap"])["plots"]
    assert PALETTE[0].lower() not in only_noise["scatter"]

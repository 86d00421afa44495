import datetime
import html
import re

import numpy as np
import pandas as pd
import pytest

from agrupa.evaluate.wording import in_words, share_in_words
from tests.support import ROOT


def report(service, table, query=""):
    text = table if isinstance(table, str) else table.to_csv(index=False)
    return service.raw(f"analyze?{query}", text, "text/csv", accept="text/html").decode()


def words(page):
    return html.unescape(re.sub(r"<(style|svg).*?</\1>|<[^>]+>", " ", page, flags=re.DOTALL))


def test_it_is_self_contained_and_in_order(service):
    page = report(
        service, (ROOT / "examples/customers.csv").read_text().replace("village", "<script>alert(1)</script>")
    )
    places = [page.index(text) for text in ("fall into 3 clusters", "<svg", "<table", "Choices made")]
    assert places == sorted(places)
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)


def test_it_speaks_to_an_analyst(service, rng):
    group = np.arange(200) % 2
    table = pd.DataFrame(
        {
            "latitude": 38.7 + 0.02 * group + rng.normal(0, 0.002, 200),
            "year": 2005 + 10 * group + rng.integers(3, size=200),
            "view": np.array(["Strongly disagree", "Disagree", "Neutral", "Agree"])[
                2 * group + rng.integers(2, size=200)
            ],
            "store": np.array(["north", "south"])[group],
        }
    )
    text = words(report(service, table, "k=2&linkage=average&file_name=<i>.csv&features=latitude,year,view"))
    for expected in (
        "of <i>.csv",
        str(datetime.date.today().year),
        "verage linkage",
        "38.720 against 38.710",
        "below 0.001",
    ):
        assert expected in text
    ratings = words(report(service, table[["year", "view"]], "k=2"))
    assert re.search(r"high view \(3\.\d\d against 2\.\d\d overall, from 1 for Strongly disagree", ratings)
    assert not re.search(r"`|η|2,0\d\d", text)


def test_a_warning_that_bears_on_the_verdict_stands_beside_it(service, rng):
    rows = [*rng.normal(size=(200, 2)).tolist(), [None, 1]]
    page = service.raw(
        "analyze",
        service.body(data=rows, k=2, method="kmeans", missing="drop", scale="none"),
        accept="text/html",
    ).decode()
    assert page.index('class="verdict"') < page.index('class="cautions"') < page.index('class="clusters"')


def test_noise_is_not_shown_as_a_cluster(service, rng):
    text = words(report(service, pd.DataFrame(rng.random((200, 2)), columns=["a", "b"])))
    assert "No clusters" in text
    assert "Cluster 0" not in text
    assert "Darker" not in text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([38.713, 38.702], ["38.713", "38.702"]),
        ([2010.0, 1985.0, None], ["2010", "1985", "–"]),
        ([44480.2, 32018.0], ["44,480", "32,018"]),
        ([-0.0001, 5.0], ["0.00", "5.00"]),
    ],
)
def test_numbers_have_the_digits_that_tell_them_apart(values, expected):
    assert in_words(values) == expected


def test_only_none_and_all_are_0_and_100_percent():
    assert list(map(share_in_words, [0, 0.001, 0.999, 1])) == ["0%", "<1%", ">99%", "100%"]

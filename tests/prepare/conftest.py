import json
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ARROW, arrow_bytes, blobs


@pytest.fixture(scope="session")
def table():
    (rows, labels), rng = blobs(6_000, 3, 4, spread=1.5), np.random.default_rng(1)
    gaps = (rng.random(6_000) < 0.03) | (np.arange(6_000) == 0)
    colour = np.array(["red", "green", "Red", "late"])[np.append(labels[:-5] % 3, [3] * 5)]
    columns = {"id": np.arange(6_000) + 100, "a": rows[:, 0] + 1e6, "b": pa.array(rows[:, 1], mask=gaps)}
    return pa.table(columns | {"c": (10 * rows[:, 2]).astype(int), "colour": colour, "group": labels})


@pytest.fixture(scope="session")
def root(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("data")
    (folder / "split").mkdir()
    pq.write_table(table, folder / "whole.parquet")
    edges = [0, 1, 1, 40, *range(700, 6_000, 700), 6_000]
    for part, (first, last) in enumerate(pairwise(edges)):
        pq.write_table(table[first:last], folder / f"split/part-{part}.parquet", row_group_size=300)
    return folder


@pytest.fixture(scope="session")
def in_memory(service, table):
    def answer(endpoint, **options):
        query = "&".join(
            f"{name}={value if isinstance(value, str) else json.dumps(value)}"
            for name, value in options.items()
        )
        return service.file(f"{endpoint}?{query}", arrow_bytes(table), ARROW)

    return answer


@pytest.fixture(scope="session")
def assert_alike():
    # What a source does not give, and words made from rounded figures.
    skipped = "ids labels kept_rows warnings values neighbors dunn kruskal_wallis text description"

    def check(found, expected, path=""):
        if isinstance(expected, dict):
            for name in expected.keys() - set(skipped.split()):
                check(found[name], expected[name], f"{path}.{name}")
        elif isinstance(expected, list):
            for place, pair in enumerate(zip(found, expected, strict=True)):
                check(*pair, f"{path}.{place}")
        else:
            # A p-value far in the tail magnifies the last digits of its statistic.
            tolerance = 1e-6 if path.endswith("p_value") else 1e-9
            assert found == (
                pytest.approx(expected, rel=tolerance, abs=1e-9) if isinstance(expected, float) else expected
            ), path

    return check

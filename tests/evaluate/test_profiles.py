import pytest


def test_profiles_describe_every_column_in_original_units(service):
    table = {
        "name": list("pqrstu"),
        "x": [1, 2, 6, 101, 102, 103],
        "age": [20, None, 30, 50, 60, 70],
        "c": list("aabbbb"),
    }
    first, second = service("kmeans", data=table, features=["x"], k=2, scale="zscore", include=["profiles"])[
        "profiles"
    ]
    assert [(n["name"], n["mean"], n["median"], n["overall_median"]) for n in first["numeric"]] == [
        ("x", 3, 2, 53.5),
        ("age", 25, 25, 50),
    ]
    assert first["categorical"][0]["levels"][0] == pytest.approx(
        {"level": "a", "share": 2 / 3, "overall_share": 1 / 3}
    )
    assert (first["typical_id"], second["typical_row"], second["distinctive"][0]["column"]) == ("q", 4, "x")

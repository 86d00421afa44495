"""A tree's optimal leaf order, its Newick text, and a tree of the columns."""

import re

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from scipy.stats import zscore


def all_orders(node):
    if node.is_leaf():
        return [[node.id]]
    pairs = [(left, right) for left in all_orders(node.left) for right in all_orders(node.right)]
    return [order for left, right in pairs for order in (left + right, right + left)]


def length(order, rows):
    return np.linalg.norm(np.diff(rows[order], axis=0), axis=1).sum()


def ordered_tree(service, rows, linkage):
    answer = service("hierarchical", data=rows, linkage=linkage, leaf_order="optimal")
    tree = np.array(answer["linkage_matrix"])
    assert answer["leaf_order"] == hierarchy.leaves_list(tree).tolist()
    return tree, answer["leaf_order"]


@pytest.mark.parametrize("linkage", ["single", "average", "ward", "divisive"])
def test_no_flipping_gives_a_shorter_leaf_order(service, rng, linkage):
    for count in (2, 3, 5, 8, 11):
        rows = rng.normal(size=(count, 3))
        tree, leaves = ordered_tree(service, rows, linkage)
        shortest = min(length(order, rows) for order in all_orders(hierarchy.to_tree(tree)))
        assert length(leaves, rows) == pytest.approx(shortest)


def test_the_optimal_order_keeps_the_tree_and_is_no_longer_than_scipys(service, rng):
    rows = rng.normal(size=(400, 4))
    tree, leaves = ordered_tree(service, rows, "average")
    theirs = hierarchy.linkage(rows, "average", optimal_ordering=True)
    np.testing.assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(theirs))
    assert length(leaves, rows) <= length(hierarchy.leaves_list(theirs), rows) + 1e-9


def test_too_many_rows_for_an_optimal_order(service):
    assert "5,000" in service.refusal("hierarchical", data=np.arange(5001.0), leaf_order="optimal").detail


def test_newick_quotes_names_that_need_it(service):
    answer = service(
        "hierarchical", data=[0, 1, 5], ids=["a", "o'clock (x)", "b_c"], linkage="single", include=["newick"]
    )
    assert answer["newick"] == "('b_c':4.0,(a:1.0,'o''clock (x)':1.0):3.0);"


def test_paths_in_newick_are_twice_the_cophenetic_distance(service, rng):
    rows = rng.normal(size=(30, 2))
    text = service("hierarchical", data=rows, linkage="average", include=["newick"])["newick"]
    paths, branches = np.zeros((30, 30)), []
    for name, branch_length in re.findall(r"(\d+|\)):([^,)]+)", text):
        below = branches.pop() | branches.pop() if name == ")" else np.arange(30) == int(name)
        paths += float(branch_length) * (below[:, None] != below)
        branches.append(below)
    np.testing.assert_allclose(squareform(paths), 2 * hierarchy.cophenet(hierarchy.linkage(rows, "average")))


def test_transpose_scales_first_and_names_the_columns(service, rng):
    rows = rng.normal(size=(25, 6)) * [1, 10, 100, 1, 1, 1]
    data = dict(zip("abcdef", rows.T, strict=True))
    answer = service("hierarchical", data=data, transpose=True, scale="zscore", linkage="average", k=2)
    expected = hierarchy.linkage(zscore(rows, ddof=1).T, "average")
    np.testing.assert_allclose(answer["linkage_matrix"], expected)
    assert (answer["ids"], len(answer["labels"])) == (list("abcdef"), 6)
    matrix = service("distances", data=data, transpose=True, metric="correlation")["matrix"]
    np.testing.assert_allclose(matrix, squareform(pdist(rows.T, "correlation")), atol=1e-12)


def test_transpose_names_a_column_that_is_no_number(service):
    data = {"a": [1, 2, 3, 4], "b": [2, 1, 5, 3], "kind": ["x", "y", "x", "y"]}
    assert "kind" in service.refusal("hierarchical", data=data, transpose=True).detail

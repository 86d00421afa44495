import pytest

from tests.support import ARROW, arrow_bytes, blobs

ROWS, LABELS = blobs(6000, 14, 6, spread=1)
BODY = arrow_bytes({f"x{i}": column for i, column in enumerate(ROWS.T.round(1))} | {"group": LABELS})


@pytest.mark.parametrize(
    "path",
    [
        "distances?neighbors=3",
        "hierarchical?k=4&quality=silhouette,cophenetic,dunn",
        "hierarchical?linkage=single",
        "hierarchical?linkage=single&features=x0,x1",
        "hierarchical?linkage=centroid",
        "kmeans?k=40",
        "kmeans?k=5&init=random&scale=zscore",
        "kmedoids?k=4",
        "analyze",
        "validate?label_column=group&metric=mahalanobis",
        "anova?label_column=group",
    ],
)
def test_one_thread_and_two_give_the_same_bytes(service, path):
    assert service.raw(path, BODY, ARROW, threads=1) == service.raw(path, BODY, ARROW, threads=2)

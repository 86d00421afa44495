"""`agrupa.run`: an endpoint's answer, with no server. Importing this loads no kernels; the first call does."""

from typing import Any

from agrupa.local import local_job


def run(endpoint: str, table: Any = None, /, **options: Any) -> Any:
    """Answer a request in this process, as the service would.

    >>> run("kmeans", [[1, 2], [1, 1], [8, 9], [9, 9]], k=2).labels
    [0, 0, 1, 1]

    `endpoint` is a name such as "analyze", and `options` are that endpoint's. `table` is anything that its `data`
    takes, a NumPy array, a data frame (pandas, polars or Arrow) or the path of a file.

    Returns the endpoint's response as a Pydantic model, with lists and None where the JSON has arrays and null.
    Raises `agrupa.errors.AgrupaError`, with the service's `code` and `detail`, where that would refuse.
    """
    with local_job():
        from agrupa.operations.python_values import respond

        return respond(endpoint, table, options)

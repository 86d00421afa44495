"""Every way by which an Arrow table or a Parquet file can reach an endpoint."""

import json
from urllib.parse import urlencode

import pyarrow as pa

from agrupa.schemas.media import JSON, PARQUET
from tests.support import ARROW, arrow_bytes


class Route:
    """One body, to be sent with any options."""

    def __init__(self, service, body, content_type):
        self.service = service
        self.body = body
        self.content_type = content_type

    @classmethod
    def to_source(cls, service, source):
        return cls(service, json.dumps({"source": source}), JSON)

    def _raw(self, endpoint, options, accept):
        query = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in options.items()
        }
        return self.service.raw(f"{endpoint}?{urlencode(query)}", self.body, self.content_type, accept)

    def __call__(self, endpoint, **options):
        return json.loads(self._raw(endpoint, options, JSON))

    def table(self, endpoint, **options):
        return pa.ipc.open_stream(self._raw(endpoint, options, ARROW)).read_all()

    def readings(self, **options):
        """Each column's type, role and any levels. A source is read both whole and in batches."""
        whole = _readings(self("columns", **options))
        assert _readings(self("kmeans", k=1, encode="onehot", missing="drop", quality=[], **options)) == whole
        return whole

    def ids(self, **options):
        return self.table("kmeans", k=1, encode="onehot", quality=[], **options)["id"].to_pylist()


def _readings(answer):
    fields = ("type", "role", "levels")
    return {
        column["name"]: tuple(column[name] for name in fields if name in column)
        for column in answer["columns"]
    }


def routes(service, root, write, frame=None):
    """For the Parquet file that `write` puts at a path under the data root, and any `frame` as Arrow."""
    write(root / "table.parquet")
    found = [
        Route(service, (root / "table.parquet").read_bytes(), PARQUET),
        Route.to_source(service, "table.parquet"),
    ]
    return found if frame is None else [*found, Route(service, arrow_bytes(pa.table(frame)), ARROW)]

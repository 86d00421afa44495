"""Each database as a function from a table and a query to the query's rows."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from tests.support import free_port


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def sql_type(kind):
    if pa.types.is_list(kind):
        return "double precision[]"
    return {"double": "double precision", "int64": "bigint", "bool": "boolean"}.get(str(kind), "text")


class Database:
    def __init__(self, dialect, connection, placeholder="?"):
        self.dialect = dialect
        self.connection = connection
        self.placeholder = placeholder

    def load(self, table, name):
        cursor = self.connection.cursor()
        cursor.execute(f"DROP TABLE IF EXISTS {quoted(name)}")
        if self.dialect == "duckdb":
            cursor.from_arrow(table).create(quoted(name))
            return
        columns = ", ".join(f"{quoted(field.name)} {sql_type(field.type)}" for field in table.schema)
        cursor.execute(f"CREATE TABLE {quoted(name)} ({columns})")
        marks = ", ".join([self.placeholder] * table.num_columns)
        rows = [tuple(row.values()) for row in table.to_pylist()]
        cursor.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", rows)

    def rows(self, query):
        cursor = self.connection.cursor()
        cursor.execute(query)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


@pytest.fixture(scope="session")
def postgres():
    """A server of our own, on loopback. It refuses to run as root."""
    import psycopg

    programs = (
        max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(shutil.which("initdb")).parent
    )
    user = "nobody" if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "--wait", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="test", dbname="postgres", autocommit=True
            ) as own:
                yield own
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request):
    if request.param == "postgres":
        yield Database("postgres", request.getfixturevalue("postgres"), "%s")
        return
    with closing((sqlite3 if request.param == "sqlite" else duckdb).connect(":memory:")) as connection:
        yield Database(request.param, connection)

import time

import duckdb
import pytest

from dpops.data import values
from dpops.data.streams import duckdb_path
from dpops.sources.remote_file import RemoteFile


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_many_threads_read_a_slow_remote_file_as_they_do_a_local_one(tmp_path, kind):
    rows, file = "SELECT i, hash(i) AS h FROM range(1_500_000) t(i)", tmp_path / f"rows.{kind}"
    duckdb.sql(f"COPY ({rows}) TO '{file}'")
    content, connection = file.read_bytes(), values.connect()
    connection.execute("SET threads = 8")

    def fetch(start, stop):
        time.sleep(0.005)
        return content[start:stop]

    def total(source):
        with duckdb_path(connection, source) as path:
            query = f"SELECT count(*), sum(hash(i, h)) FROM read_{kind}(?)"
            return connection.execute(query, [path]).fetchall()

    assert total(RemoteFile("remote", file.name, len(content), fetch)) == total(file)

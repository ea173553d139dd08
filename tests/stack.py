"""Puts a clinic's visits in a database or a bucket, and points its project file there."""

import csv
import io

import duckdb

COLUMNS = "patient bigint, age int, dose float8, plan text, ward text, returned text"
PATH = 'path = "visits/*.csv"'


def copy_in(url, file, table="visits"):
    import psycopg

    statement = f"COPY {table} FROM STDIN (FORMAT csv, HEADER)"
    with psycopg.connect(url) as connection, connection.cursor().copy(statement) as rows:
        rows.write(file.read_bytes())


def into_table(clinic, postgres):
    """Returns the database's address with its password, which the project file lacks."""
    postgres.sql(f"CREATE TABLE visits ({COLUMNS})", url := postgres.new_database())
    for file in sorted(clinic.folder.glob("visits/*")):
        copy_in(url, file)
    clinic.edit(PATH, f'url = "{without_password(url, postgres)}"\ntable = "visits"')
    return url


def without_password(url, postgres):
    return url.replace(f":{postgres.password}", "")


def as_parquet(file):
    parquet = file.parent.parent / "converted.parquet"
    duckdb.read_csv(str(file), dtype={"returned": "VARCHAR"}).write_parquet(str(parquet))
    content = parquet.read_bytes()
    parquet.unlink()
    return content


def into_bucket(clinic, minio):
    """Returns the address of the folder that holds the visits as Parquet."""
    folder = f"{minio.new_bucket()}/visits"
    for file in clinic.folder.glob("visits/*"):
        minio.fs.pipe_file(f"{folder}/{file.stem}.parquet", as_parquet(file))
    clinic.edit(PATH, f'path = "{folder}/*.parquet"')
    return folder


def deploying(clinic, *lines):
    return clinic.edit("[gate]", "\n".join(["[deploy]", *lines, "[gate]"]))


def scores(ran):
    assert ran.status == 0, ran.text
    return [float(row["score"]) for row in csv.DictReader(io.StringIO(ran.out))]

"""`[data] where` keeps the rows that it names, and changes nothing else."""

import duckdb
import numpy as np
import pytest

from dpops.data.person_filter import PersonFilter
from dpops.data.reader import read_people
from dpops.project.project import Project
from dpops.sources import project_source
from dpops.sources.base import Delivery
from tests.data.deliveries import write_csv

CODES = ["123456789", "123456788", "012", "12"]


@pytest.fixture
def read(tmp_path):
    def read(features, where=None, codes=CODES, schema_of=None, stored_as=None):
        def project(features, where=None):
            (tmp_path / "dpops.toml").write_text(f"""
                name = "p"
                purpose = "Test"
                label = {{ column = "y", positive = "1" }}
                budget = {{ name = "p", epsilon = 1, delta = 1e-6, cycles = 1 }}
                [data]
                path = "d.{"parquet" if stored_as else "csv"}"
                {'dates = { code = "%d/%m/%Y" }' if "/" in codes[0] else ""}
                one_row_per_person = true
                {f'where = "{where}"' if where else ""}
                [features]
                n = "number"
                {features}
            """)
            return Project.load(tmp_path / "dpops.toml")

        numbers = np.arange(len(codes))
        write_csv(tmp_path / "d.csv", {"code": codes, "n": numbers, "y": numbers % 2})
        if stored_as:
            cells = duckdb.read_csv(str(tmp_path / "d.csv"), all_varchar=True)
            cells.project(f"{stored_as} AS code, n, y").write_parquet(str(tmp_path / "d.parquet"))
        now, then = project(features, where), project(schema_of or features)
        delivery = Delivery.from_source(project_source(now))
        everyone = PersonFilter("salt", 0.5)
        return read_people(
            delivery, now.settings, then.settings.columns, everyone, content_key=b"k"
        )

    return read


LOGARITHM = 'size = { expr = "ln(code)" }'


@pytest.mark.parametrize("features", [(LOGARITHM, None), ("", 'code = "number"')])
@pytest.mark.parametrize(
    ("where", "kept"), [("code <> '123456789'", [1, 2, 3]), ("substr(code, 1, 1) = '0'", [2])]
)
def test_a_filter_reads_the_text_of_a_column_that_the_model_reads_as_a_number(
    read, features, where, kept
):
    people = read(features[0], where, schema_of=features[1])
    assert sorted((people.train + people.holdout).columns["n"]) == kept


@pytest.mark.parametrize(
    ("features", "where", "same"),
    [
        ('code = "category"', None, True),
        ('area = { expr = "substr(code, 1, 2)", kind = "category" }', None, False),
        ("", "substr(code, 1, 1) = '0'", False),
        (LOGARITHM, "substr(code, 1, 1) = '0'", False),
    ],
)
def test_a_leading_zero_is_new_data_exactly_if_it_is_read(read, features, where, same):
    first, second = (read(features, where, codes).contents for codes in (["012", "7"], ["12", "7"]))
    assert (first == second) == same


def test_without_ids_a_filter_moves_no_row_to_another_block(read):
    plain, filtered = (read("", where, ["1"] * 60) for where in (None, "code = 1"))
    assert list(plain.train.columns["n"]) == list(filtered.train.columns["n"])


def test_a_filter_reads_the_text_of_numbers_that_are_stored_as_bytes(read):
    people = read(LOGARITHM, "substr(code, 1, 1) = '0'", stored_as="encode(code)")
    assert list((people.train + people.holdout).columns["n"]) == [2]


@pytest.mark.parametrize(
    ("feature", "where", "same"),
    [
        ("hour(code)", None, True),
        ("n + 1", "code > '2024-01-01'", True),
        ("coalesce(substr(code, 1, 2) = '31', false)", None, False),
    ],
)
def test_a_date_s_spelling_is_new_data_exactly_if_it_is_read(read, feature, where, same):
    feature, cells = f'x = {{ expr = "{feature}" }}', ["31/01/2025 01:00+02:00", ""]
    stamp = "try_strptime(code, '%d/%m/%Y %H:%M%z')"
    text, stamped = (read(feature, where, cells, stored_as=kind) for kind in (None, stamp))
    later = read(feature, where, ["31/01/2025 01:00:01+02:00", ""])
    assert (text.contents == stamped.contents, text.contents == later.contents) == (same, False)

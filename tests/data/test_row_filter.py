"""`[data] where` keeps the rows that it names, and changes nothing else."""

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
    def read(features, where=None, codes=CODES, schema_of=None):
        def project(features, where=None):
            (tmp_path / "dpops.toml").write_text(f"""
                name = "p"
                purpose = "Test"
                label = {{ column = "y", positive = "1" }}
                budget = {{ name = "p", epsilon = 1, delta = 1e-6, cycles = 1 }}
                [data]
                path = "d.csv"
                one_row_per_person = true
                {f'where = "{where}"' if where else ""}
                [features]
                n = "number"
                {features}
            """)
            return Project.load(tmp_path / "dpops.toml")

        numbers = np.arange(len(codes))
        write_csv(tmp_path / "d.csv", {"code": codes, "n": numbers, "y": numbers % 2})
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

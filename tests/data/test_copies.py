import random

import pytest

from dpops.errors import InputError
from tests.data.deliveries import checked, held, write_csv, write_parquet

FEATURES = {"dose": "number", "ward": "category"}


def visits(people):
    """A person has the same row in every file."""
    draws = [random.Random(person) for person in people]
    return {
        "id": people,
        "dose": [round(draw.uniform(1, 999), 2) for draw in draws],
        "ward": [draw.choice(["north", "south"]) for draw in draws],
        "y": [person % 2 for person in people],
    }


COPIES = {
    "the same bytes": lambda folder, rows: write_csv(folder / "d (1).csv", rows),
    "another order": lambda folder, rows: write_csv(
        folder / "sorted.csv", {name: rows[name][::-1] for name in reversed(rows)}
    ),
    "another format": lambda folder, rows: write_parquet(
        folder / "d.parquet",
        rows,
        id="cell::DOUBLE",
        dose="cell::DECIMAL(9, 4)",
        ward="upper(cell)",
    ),
    "one more column": lambda folder, rows: write_csv(folder / "e.csv", rows | {"z": rows["y"]}),
}


@pytest.mark.parametrize(("person", "people"), [("id", 50), (None, 50), (None, 4)])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_refused_and_both_files_are_named(tmp_path, copy, person, people):
    rows = visits(range(people))
    first, second = write_csv(tmp_path / "d.csv", rows), COPIES[copy](tmp_path, rows)
    between = write_csv(tmp_path / "other.csv", visits(range(100, 150)))
    with pytest.raises(InputError) as refusal:
        checked([first, between, second], FEATURES, person=person)
    assert f"{first} and {second} have the same rows" in str(refusal.value)


@pytest.mark.parametrize("later", [range(200), range(5, 105), range(40)])
def test_a_file_that_repeats_most_of_another_is_refused_unless_ids_join_the_rows(tmp_path, later):
    files = [write_csv(tmp_path / f"{n}.csv", visits(p)) for n, p in enumerate([range(100), later])]
    with pytest.raises(InputError, match=r"0.csv and .*1.csv have many of the same rows"):
        checked(files, FEATURES, person=None)
    assert len(held(checked(files, FEATURES), "id")) == 100 + len(later)


def test_different_people_may_agree_in_all_that_the_project_reads(tmp_path):
    rows = {"ward": ["north", "south"] * 50, "y": [0, 0, 1, 1] * 25}
    files = [write_csv(tmp_path / f"{n}.csv", rows | {"bed": range(n, n + 100)}) for n in (0, 100)]
    assert len(held(checked(files, {"ward": "category"}, person=None), "label")) == 200


def test_the_same_people_may_come_back_unchanged_in_another_month(tmp_path):
    files = [write_csv(tmp_path / f"{m}.csv", visits(range(50)) | {"m": [m] * 50}) for m in "ab"]
    assert len(held(checked(files, FEATURES), "id")) == 100


def coarse(seed, people=3000):
    """Rows of which most are shared by several people."""
    draw = random.Random(seed)
    return [(draw.randint(18, 90), draw.choice("ab"), draw.randint(0, 1)) for _ in range(people)]


def checked_rows(folder, *parts):
    files = [
        write_csv(
            folder / f"{n}.csv",
            dict(zip(["dose", "ward", "y"], zip(*rows, strict=True), strict=True)),
        )
        for n, rows in enumerate(parts)
    ]
    return checked(files, FEATURES, person=None)


@pytest.mark.parametrize(
    "later",
    [coarse(0, 3001), coarse(0, 9000), coarse(1) + coarse(0), sorted(coarse(0, 3020))],
    ids=["one more row", "cumulative", "newest first", "sorted"],
)
def test_a_grown_copy_is_refused_though_many_people_have_equal_rows(tmp_path, later):
    with pytest.raises(InputError, match="have many of the same rows"):
        checked_rows(tmp_path, coarse(0), later)


@pytest.mark.parametrize("order", [list, sorted])
def test_samples_of_one_population_are_no_copies(tmp_path, order):
    parts = [order(coarse(seed, size)) for seed, size in enumerate([3000] * 6 + [9000, 60, 60, 1])]
    assert len(held(checked_rows(tmp_path, *parts), "label")) == sum(map(len, parts))


@pytest.mark.parametrize(("write", "ending"), [(write_csv, "csv"), (write_parquet, "parquet")])
def test_a_column_that_is_not_read_shows_a_cumulative_export(tmp_path, write, ending):
    rows = [(random.Random(n).random(), *row) for n, row in enumerate(coarse(0, 6000))]
    files = []
    for size in (3000, 6000):
        columns = zip(
            ["ref", "dose", "ward", "y"], zip(*sorted(rows[:size]), strict=True), strict=True
        )
        files.append(write(tmp_path / f"{size}.{ending}", dict(columns)))
    with pytest.raises(InputError, match="have many of the same rows"):
        checked(files, FEATURES, person=None)


def test_two_waves_of_a_quota_sample_are_told_apart_by_their_dates(tmp_path):
    quota = {"dose": [*range(100)] * 20, "ward": ["north"] * 2000}
    files = [
        write_csv(
            tmp_path / f"{n}.csv", quota | {"day": [n] * 2000, "y": [1] * n + [0] * (2000 - n)}
        )
        for n in (1, 2)
    ]
    assert len(held(checked(files, FEATURES, person=None), "label")) == 4000

"""What the names of files and folders may say: a partition's value, but not who is in the data."""

import pytest

from dpops.errors import InputError
from dpops.sources.files import matching
from tests.data.deliveries import checked, held, write_csv, write_parquet

UUIDS = [f"0a1b2c3d-0000-4000-8000-00000000000{last}" for last in "abc"]


def files_of(folder, people_by_name):
    return [
        write_csv(folder / name, {"id": people * 2, "y": sorted([0, 1] * len(people)), "v": rows})
        for at, (name, people) in enumerate(people_by_name.items())
        for rows in [[at] * 2 * len(people)]
    ]


NAMED = {
    "short ids": {f"{i}.csv": [i] for i in (1, 2, 3)},
    "padded": {f"patient_{i:05}_visits.csv": [i] for i in (17, 18, 19)},
    "other case and marks": {f"mrn_{i}.csv": [f"MRN-{i}"] for i in (17, 18, 19)},
    "folders": {f"{i}/visits.csv": [i] for i in ("ann", "bob", "eve")},
    "partitions": {f"id={i}%40x.org/0.csv": [f"{i}@x.org"] for i in ("ann", "bob")},
    "UUIDs without dashes": {f"{i.replace('-', '')}.csv": [i] for i in UUIDS},
    "one late file": {"all.csv": list(range(50)), "late 884213.csv": [884213]},
    "households": {"884213.csv": [884213, 884214], "884300.csv": [884300, 884301]},
}
ORDINARY = {
    "numbered parts": {f"{n}.csv": list(range(n, 40)) for n in (1, 2, 3)},
    "one person each": {f"part-{n}.csv": [n + 100] for n in (1, 2, 3)},
    "a match by chance": {"1.csv": [1], "2.csv": [7], "3.csv": [9]},
    "a year that is an id": {"2024.csv": [2024, 2025], "202401.csv": list(range(202400, 202450))},
}


@pytest.mark.parametrize("layout", NAMED)
def test_files_named_after_their_people_are_refused_without_naming_one(tmp_path, layout):
    files = files_of(tmp_path, NAMED[layout])
    with pytest.raises(InputError, match="named after the ids") as refusal:
        checked(files, {"v": "number"})
    assert not any(name in str(refusal.value) for name in NAMED[layout])


@pytest.mark.parametrize("layout", ORDINARY)
def test_ordinary_names_pass(tmp_path, layout):
    table = checked(files_of(tmp_path, ORDINARY[layout]), {"v": "number"})
    assert len(held(table, "id")) == 2 * sum(map(len, ORDINARY[layout].values()))


@pytest.mark.parametrize("pattern", ["t.parquet", "t.parquet/", "t.parquet/**/*"])
def test_a_partitioned_table_is_read_with_its_folders_columns(tmp_path, pattern):
    folders = ["y=0/Ward=S%C3%BCd%2FOst", "y=1/Ward=007", "y=1/Ward=__HIVE_DEFAULT_PARTITION__"]
    for at, folder in enumerate(folders):
        ids = range(20 * at, 20 * at + 20)
        part = write_parquet(tmp_path / "t.parquet" / folder / "part-0.parquet", {"id": ids})
        part.with_name(f".{part.name}.crc").write_bytes(b"crc\0")
    (tmp_path / "t.parquet/_SUCCESS").touch()
    table = checked(matching(pattern, tmp_path), {"ward": "category"})
    assert held(table, "(label, c2)")[::20] == [(0, "Süd/Ost"), (1, "007"), (1, "")]


def test_a_column_in_the_file_wins_over_a_folder_and_a_near_folder_over_a_far_one(tmp_path):
    file = write_csv(tmp_path / "v=far/v=near/w=folder/d.csv", {"id": "12", "y": "01", "w": "ab"})
    table = checked([file], {"v": "category", "w": "category"})
    assert held(table, "(c2, c3)") == [("near", "a"), ("near", "b")]

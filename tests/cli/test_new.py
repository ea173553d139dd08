import csv
import gzip
import io
import json
import random
import tomllib

import duckdb
import pytest

from tests.support import dpops_command

OPTIONS = ("--person", "who", "--label", "back", "--positive", "yes")
HOSTILE = 'it\'s "a"; DROP TABLE cells; -- $path ?\\'


def visits(rows=300):
    draw = random.Random(0)
    ages = [draw.randint(18, 90) for _ in range(rows)]
    return {
        "who": [f"p{i}" for i in range(rows)],
        "age": ages,
        "dose": [round(draw.uniform(1, 99), 1) for _ in ages],
        "ward": draw.choices(["süd", "east", "west"], k=rows),
        "back": ["yes" if age + draw.gauss(0, 10) > 54 else "no" for age in ages],
    }


def text_of(columns, separator=","):
    text = io.StringIO()
    rows = [columns, *zip(*columns.values(), strict=True)]
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.fixture
def new(tmp_path, monkeypatch):
    """Saves the content as visits.csv, and drafts a project from it."""
    monkeypatch.chdir(tmp_path)

    def new(content, *options):
        content = text_of(content) if isinstance(content, dict) else content
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / "visits.csv").write_bytes(content)
        return dpops_command("new", "visits.csv", *(options or OPTIONS))

    return new


def drafted(file="dpops.toml"):
    with open(file, "rb") as text:
        return tomllib.load(text)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """A draft, run as written, from a path and a column whose names are SQL."""
    folder = tmp_path_factory.mktemp("new") / "it's [1]; -- $x"
    (folder / "data").mkdir(parents=True)
    columns = visits(8000)
    columns[HOSTILE] = columns.pop("dose")
    columns[HOSTILE][:3] = [987654321, "NULL", "?"]
    columns["ward"][::7] = ["zebra-ward"] * len(columns["ward"][::7])
    (folder / "data/a'); --.csv").write_text(text_of(columns), encoding="utf-8")
    file = folder / "dpops.toml"
    steps = [dpops_command("new", folder / "data", *OPTIONS, "-p", file)]
    steps += [dpops_command(command, "-p", file) for command in ("plan", "init", "run")]
    return file, steps


def test_a_draft_runs_as_written(deployed):
    file, steps = deployed
    assert [step.status for step in steps] == [0, 0, 0, 0], steps[-1].text
    assert (file.parent / "serving/back/1/saved_model.pb").is_file()
    assert drafted(file)["features"] == {"age": "number", "ward": "category", HOSTILE: "number"}
    assert drafted(file)["data"] == {
        "path": "data/*.csv",
        "person": "who",
        "missing": ["?", "NULL"],
        "probe": True,
    }
    assert (drafted(file)["model"], drafted(file)["gate"]) == (
        {"kind": "boosted", "saved_model": True, "calibrate": True},
        {"max_quality_drop": 0.02},
    )
    notes = json.loads((file.parent / "serving/back/1/assets.extra/dpops.json").read_text())
    assert notes["calibration"][0] > 0


def test_a_draft_repeats_no_value(deployed):
    file, steps = deployed
    for value in ("987654321", "zebra", "east", "p17", "8000"):
        assert value not in file.read_text() + steps[0].text.replace(str(file.parent.parent), "")


def test_predict_writes_ids_as_text_that_no_spreadsheet_runs(deployed, tmp_path):
    same = ["007", "7.0", "-5", "+4912", "a,b", 'a"b', "a\n=1", "a\r=1", "1e5", ""]
    formulas = ["=1+1", "@SUM(A1)", "+1+cmd", "-2+3", " =1"]
    ids = same + formulas
    columns = {"who": ids, **{name: [30] * len(ids) for name in ("age", "ward", HOSTILE)}}
    (tmp_path / "new.csv").write_bytes(text_of(columns).encode())
    ran = dpops_command("predict", tmp_path / "new.csv", "-p", deployed[0])
    header, *rows = csv.reader(io.StringIO(ran.out, newline=""))
    assert header == ["who", "score"]
    assert [row[0] for row in rows] == same + [f"'{cell.strip()}" for cell in formulas]


def test_a_messy_file_gets_the_scores_of_a_clean_one(deployed, tmp_path):
    clean = {"who": ["a", "b"], "age": [20, 70], "ward": ["süd", "east"], HOSTILE: [7, ""]}
    messy = {HOSTILE: ["007.0", "null"], "WARD ": [" SÜD", "East"], " Age": ["20 ", "070"]}
    text = "\ufeffVisits\n\n" + text_of(messy | {"Who": [" a", "b"]}, ";") + ";;;\r\n\r\n"
    (tmp_path / "clean.csv").write_bytes(text_of(clean).encode())
    (tmp_path / "messy.csv.gz").write_bytes(gzip.compress(text.encode()))
    one, other = (dpops_command("predict", file, "-p", deployed[0]) for file in tmp_path.iterdir())
    assert one.out == other.out
    assert len({line.split(",")[1] for line in one.out.splitlines()}) == 3


def test_each_column_gets_a_kind_or_a_reason(new):
    draw, rows = random.Random(1), range(300)
    words = ["the", "patient", "was", "seen", "and", "sent", "home", "with", "advice", "to", "rest"]
    cases = {
        "row": (list(rows), "identifier"),
        "visitId": ([draw.randrange(10**5) for _ in rows], "identifier"),
        "account": ([draw.randrange(10**9, 10**10) for _ in rows], "identifier"),
        "token": ([draw.randbytes(8).hex() for _ in rows], "identifier"),
        "contact": ([f"u{i % 20}@example.org" for i in rows], "identifier"),
        "First name": (draw.choices(["Ann", "Bo", "Cy"], k=300), "identifier"),
        "notes": ([" ".join(draw.sample(words, 5)) for _ in rows], "free text"),
        "seen": ([f"2024-03-{i % 28 + 1:02} 10:00" for i in rows], None),
        "born": ([f"{i % 28 + 1}.3.1980" for i in rows], None),
        "at": ([f"{i % 24}:30" for i in rows], "times"),
        "left": ([f"{i % 28 + 1}/{i % 23 + 1}/2020" for i in rows], "no single known format"),
        "blank": (["", "NULL"] * 150, "empty"),
        "site": (["A", " a"] * 150, "one value"),
        "price": ([f"{i},{i:03}.50" for i in range(1, 301)], "separators"),
        "twice": ([1, 2] * 150, "two columns"),
        "TWICE": ([1, 2] * 150, None),
        "": ([1, 2] * 150, None),
        "x" * 251: ([1, 2] * 150, "cannot hold"),
        "income": ([draw.randrange(10**4, 10**6) for _ in rows], "number"),
        "größe [cm]\n#\x7f": ([draw.gauss(170, 9) for _ in rows], "number"),
        "has_phone": ([0, 1] * 150, "category"),
        "source_id": ([i % 9 for i in rows], "category"),
        "area": ([f"{i % 30:05}" for i in rows], "category"),
        "children": ([0, 1, 2, "3+"] * 75, "category"),
    }
    ran = new({name: cells for name, (cells, _) in cases.items()} | visits())
    assert ran.status == 0, ran.text
    features = drafted()["features"]
    said = {line.split('"')[1]: line for line in ran.out.splitlines() if "Left out" in line}
    for name, (_, expected) in cases.items():
        if expected in ("number", "category"):
            assert features[name] == expected
        else:
            assert name not in features
            assert not expected or expected in said[name]
    assert "has no name" in said["column 17"]
    assert drafted()["data"]["dates"] == {"seen": "%Y-%m-%d", "born": "%d.%m.%Y"}
    derived = ["days_from_seen_to_born", "seen_weekday", "seen_month", "born_year"]
    assert [name for name, feature in features.items() if isinstance(feature, dict)] == derived


def test_one_odd_cell_beyond_the_sample_still_counts(new, monkeypatch):
    monkeypatch.setattr("dpops.scaffold.inspect_files._SAMPLED_ROWS", 100)
    columns = visits(3000)
    columns["age"][-1], columns["dose"][-1] = " n/a", "secret"
    ran = new(columns)
    assert (ran.status, drafted()["data"]["missing"]) == (0, ["N/A"])
    assert drafted()["features"] == {"age": "number", "ward": "category"}
    assert "secret" not in ran.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_the_decimal_mark_and_the_encoding_are_filled_in(new, encoding):
    text = "Visits\r\n\r\n" + text_of(visits(), ";").replace(".", ",")
    assert new(text.encode(encoding)).status == 0
    data = drafted()["data"]
    assert (data["decimal"], data.get("encoding", "utf-8-sig")) == (",", encoding)
    assert drafted()["features"] == {"age": "number", "dose": "number", "ward": "category"}


def test_thousands_are_not_taken_for_decimal_commas(new):
    assert new(visits() | {"dose": [f"{i},{i:03}" for i in range(1, 301)]}).status == 0
    assert "decimal" not in drafted()["data"]
    assert "dose" not in drafted()["features"]


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ("--label ward --class east --class west", {"column": "ward", "classes": ["east", "west"]}),
        ("--label dose --range -1 100", {"column": "dose", "range": [-1, 100]}),
    ],
)
def test_the_user_gives_the_classes_or_the_range(new, options, label):
    assert new(visits(), "--one-row-per-person", *options.split()).status == 0
    assert drafted()["label"] == label
    assert drafted()["data"]["one_row_per_person"] is True
    assert "who" not in drafted()["features"]


def test_a_pattern_is_kept_and_seen_from_the_project_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = visits()
    (tmp_path / "v1.gz").write_bytes(gzip.compress(text_of(first | {"new": first["age"]}).encode()))
    second = first | {"who": [f"q{i}" for i in range(300)]}
    (tmp_path / "other.csv").write_bytes(text_of(dict(reversed(second.items()))).encode())
    duckdb.read_csv("other.csv", all_varchar=True).write_parquet("v2.parquet")
    ran = dpops_command("new", "v*", *OPTIONS, "-p", "model/a.toml")
    assert (ran.status, drafted("model/a.toml")["data"]["path"]) == (0, "../v*")
    assert '"new" is not in every file' in ran.out


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"who": ["", "p"] * 150}, "skip_rows_without_id = true"),
        ({"who": ["?", "p"] * 150}, "skip_rows_without_id = true"),
        ({"who": ["P", "p"] * 150}, "id_case"),
        ({"back": ["ja", "nein"] * 150}, "Correct [label] positive"),
    ],
)
def test_what_stops_a_draft_is_named_with_its_setting(new, changes, said):
    ran = new(visits() | changes)
    assert (ran.status, drafted()["label"]["positive"]) == (2, "yes")
    assert said in ran.err


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        (visits(), OPTIONS[2:], "--one-row-per-person"),
        (visits(), OPTIONS[:4], "--positive"),
        (visits(), (*OPTIONS, "more.csv"), "needs quotes"),
        (visits(), (*OPTIONS[:4], "--range", 2, 1), "low below high"),
        (visits(), ("--person", "BACK", *OPTIONS[2:]), "same column"),
        (visits(), ("--person", "whom", *OPTIONS[2:]), 'did you mean "who"'),
        ("who,age,back\n", OPTIONS, "no column that could be a feature"),
        ("who,age,back\n1,5 €,yes\n".encode("cp1252"), OPTIONS, "Windows-1252"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_writes_nothing(new, tmp_path, content, options, said):
    ran = new(content, *options)
    assert (ran.status, (tmp_path / "dpops.toml").exists()) == (2, False)
    assert said in ran.err


def test_a_project_file_is_never_overwritten(new, tmp_path):
    (tmp_path / "dpops.toml").write_text("mine")
    assert new(visits()).status == 2
    assert (tmp_path / "dpops.toml").read_text() == "mine"


def test_a_row_is_never_taken_for_the_header(new, tmp_path):
    ran = new(visits(), "--one-row-per-person", "--label", "yes", "--positive", "no")
    assert (ran.status, "a column's name" in ran.err) == (2, True)
    assert not (tmp_path / "dpops.toml").exists()


def test_one_placeholder_among_numbers_takes_no_label_away(new):
    columns = visits()
    columns["back"] = [label.replace("no", "None") for label in columns["back"]]
    columns["age"][5] = "None"
    assert new(columns).status == 0
    assert "missing" not in drafted()["data"]
    assert drafted()["features"].get("age") != "number"

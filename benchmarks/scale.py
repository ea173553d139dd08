"""Run a cycle on one and on ten million generated rows of 20 columns.

The aims are under 4 GB of resident memory, and time that grows no faster than the rows. Nearly
every row is a person of its own, which is the hard case. The training settings are the defaults.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import duckdb

MAX_BYTES = 4e9

PROJECT = """\
name = "lapses"
purpose = "Measure a cycle's time and memory"

[data]
path = "*.csv"
{person}
missing = ["?"]

[label]
column = "lapsed"
positive = "yes"

[features]
age = {{ range = [18, 90] }}
months = {{ range = [0, 240] }}
products = {{ range = [1, 8] }}
calls = {{ range = [0, 30] }}
rating = {{ range = [0, 1] }}
income = "number"
balance = "number"
premium = "number"
claims = "number"
distance = "number"
plan = {{ values = ["Basic", "Standard", "Premium family cover"] }}
channel = {{ values = ["Branch", "Online", "Telephone", "Independent broker"] }}
payment = {{ values = ["Direct debit", "Credit card", "Bank transfer"] }}
paperless = {{ values = ["Yes", "No"] }}
region = "category"
occupation = "category"
vehicle = "category"
postcode = "category"

[budget]
name = "customers"
epsilon = 1.0
delta = 1e-8
cycles = 4
{renew}
"""

# One row in fifty belongs to the person of the row before.
ROWS = """
CREATE MACRO draw(i, stream) AS hash(i, stream) % 1000003 / 1000003;
CREATE MACRO below(i, stream, n) AS floor(draw(i, stream) * n)::INTEGER;
CREATE MACRO one_of(i, stream, texts) AS texts[1 + below(i, stream, len(texts))];
CREATE MACRO customers(first, last) AS TABLE SELECT
    md5((i - (i % 50 = 1)::INTEGER)::VARCHAR)::UUID AS customer,
    18 + below(i, 'age', 73) AS age,
    below(i, 'months', 241) AS months,
    1 + below(i, 'products', 8) AS products,
    below(i, 'calls', 31) AS calls,
    round(draw(i, 'rating'), 3) AS rating,
    if(draw(i, 'known') < 0.1, '?', round(exp(9 + 3 * draw(i, 'income')))::VARCHAR) AS income,
    round(20000 * draw(i, 'balance') - 2000, 2) AS balance,
    round(exp(4 + 3 * draw(i, 'premium')), 2) AS premium,
    below(i, 'claims', 5) AS claims,
    round(300 * draw(i, 'distance'), 1) AS distance,
    one_of(i, 'plan', ['Basic', 'Standard', 'Premium family cover']) AS plan,
    one_of(i, 'channel', ['Branch', 'Online', 'Telephone', 'Independent broker']) AS channel,
    one_of(i, 'payment', ['Direct debit', 'Credit card', 'Bank transfer']) AS payment,
    one_of(i, 'paperless', ['Yes', 'No']) AS paperless,
    'Northern district ' || below(i, 'region', 40) AS region,
    'Technician, grade ' || below(i, 'occupation', 500) AS occupation,
    'Five-door hatchback ' || below(i, 'vehicle', 5000) AS vehicle,
    printf('%05d', below(i, 'postcode', 40000)) AS postcode,
    if(draw(i, 'lapsed') < 1 / (1 + exp(age / 20 - calls / 10)), 'yes', 'no') AS lapsed
FROM range(first, last) numbers(i);
"""


class Cost(NamedTuple):
    peak_bytes: float
    cpu: float
    wall: float


def write_rows(file: Path, first: int, last: int) -> None:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(ROWS)
        database.sql(f"FROM customers({first}, {last})").write_csv(str(file))


def dpops(command: str, folder: Path) -> Cost:
    program, began = Path(sys.executable).with_name("dpops"), time.perf_counter()
    child = subprocess.Popen([program, command], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"dpops {command} ended with {os.waitstatus_to_exitcode(status)}.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(peak, usage.ru_utime + usage.ru_stime, time.perf_counter() - began)


def cycle(rows: int, case: str) -> Cost:
    with tempfile.TemporaryDirectory(prefix="dpops-scale-") as name:
        folder = Path(name)
        person = "one_row_per_person = true" if case == "no-ids" else 'person = "customer"'
        renew = 'renew = "new_people"' if case == "renewing" else ""
        (folder / "dpops.toml").write_text(PROJECT.format(person=person, renew=renew))
        dpops("init", folder)
        earlier = rows // 10 if case == "second" else 0
        if earlier:
            write_rows(folder / "earlier.csv", 0, earlier)
            dpops("run", folder)
        write_rows(folder / "customers.csv", earlier, rows)
        return dpops("run", folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument(
        "--case",
        choices=["first", "second", "no-ids", "renewing"],
        default="first",
        help="A second cycle starts warm, and compares the nine tenths that are new for drift.",
    )
    asked, costs = parser.parse_args(), []
    for rows in asked.rows:
        costs.append(cost := cycle(rows, asked.case))
        print(
            f"{rows:,} rows: {cost.peak_bytes / 1e9:.2f} GB, CPU {cost.cpu:.0f} s, "
            f"wall {cost.wall:.0f} s",
            flush=True,
        )
    first, last, growth = costs[0], costs[-1], asked.rows[-1] / asked.rows[0]
    print(
        f"{growth:g} times the rows: {last.cpu / first.cpu:.1f} times the CPU time, "
        f"{last.wall / first.wall:.1f} times the wall time"
    )
    return 0 if last.peak_bytes < MAX_BYTES and last.cpu / first.cpu <= growth else 1


if __name__ == "__main__":
    sys.exit(main())

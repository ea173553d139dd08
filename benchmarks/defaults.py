"""How far the default settings fall short of training without privacy, on three public data sets.

    DPOPS_DATA=folder python -m benchmarks.defaults

All three are from the UCI Machine Learning Repository, under CC BY 4.0: Diabetes 130-US Hospitals
(Clore, Cios, DeShazo and Strack, 2014), Bank Marketing (Moro, Rita and Cortez, 2014) and Online
Retail (Chen, 2015).
"""

import os
import tempfile
from pathlib import Path

import duckdb

from dpops.operations.tradeoff import on_public_file
from dpops.project.project import Project
from examples.readmission import deliver

EPSILONS = (0.5, 1.0)
COMMON = """name = "trial"
purpose = "Measure the defaults"
budget = { name = "people", epsilon = 1.0, delta = 1e-6, cycles = 1 }
"""
BANK = """data = { path = "none", one_row_per_person = true }
label = { column = "y", positive = "yes" }
[features]
age = { range = [17, 100] }
campaign = { range = [1, 20] }
previous = { range = [0, 7] }
euribor3m = { range = [0, 6] }
"nr.employed" = { range = [4900, 5300] }
job = "category"
contact = "category"
month = "category"
poutcome = "category"
"""
RETAIL = """data = { path = "none", person = "customer" }
label = { column = "returns_in_30_days", positive = true }
[features]
lines = { range = [1, 100] }
amount = { range = [0, 2000] }
earlier_orders = { range = [0, 30] }
country = "category"
month = "category"
"""
ORDERS = """
SELECT CustomerID AS customer, count(*) AS lines, sum(Quantity * UnitPrice) AS amount,
    min(Country) AS country, min(InvoiceDate) AS placed, month(placed) AS month,
    row_number() OVER own - 1 AS earlier_orders,
    coalesce(lead(placed) OVER own - placed < INTERVAL 30 DAY, false) AS returns_in_30_days
FROM read_parquet(?) WHERE CustomerID IS NOT NULL GROUP BY CustomerID, InvoiceNo
WINDOW own AS (PARTITION BY CustomerID ORDER BY min(InvoiceDate))
"""


def main() -> None:
    data = Path(os.environ["DPOPS_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        deliver.write(folder / "visits.csv", deliver.encounters(deliver.archive(folder)))
        orders = duckdb.sql(ORDERS, params=[str(data / "online-retail.parquet")])
        orders.write_parquet(str(folder / "orders.parquet"))
        example = Path(deliver.__file__).with_name("dpops.toml").read_text(encoding="utf-8")
        for name, settings, file in (
            ("Readmission", example, folder / "visits.csv"),
            ("Bank marketing", COMMON + BANK, data / "bank-marketing.csv.gz"),
            ("Retail", COMMON + RETAIL, folder / "orders.parquet"),
        ):
            (folder / "dpops.toml").write_text(settings, encoding="utf-8")
            trials = on_public_file(Project.load(folder), file, EPSILONS)
            figures = " | ".join(f"{trial.quality.value:.3f}" for trial in trials)
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

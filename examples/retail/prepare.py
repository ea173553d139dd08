"""Turn order lines into one row for each customer: python prepare.py ORDER_LINES FOLDER

A customer's row is computed from their own lines and from fixed dates, and from nothing else. So
adding or removing a customer adds or removes one row, whether they have one line or thousands.
A mean, a quantile or "the latest date in the file" would let one customer change every row.

The output is still personal data. Nothing here is private yet, and so nothing is printed.
"""

import shutil
import sys
from pathlib import Path

import duckdb

# The published period runs from 1 December 2010 to 9 December 2011. Its last three months give
# the segment, and the time before them the features.
CUSTOMERS = """
WITH purchases AS (
    SELECT *, InvoiceDate < DATE '2011-09-10' AS past
    FROM lines
    -- A line with no customer could be anyone's, so no budget can answer for it.
    WHERE CustomerID IS NOT NULL AND Quantity > 0 AND UnitPrice > 0
)
SELECT
    CustomerID AS customer,
    DATE '2011-09-10' - max(InvoiceDate::DATE) FILTER (past) AS days_since_last,
    DATE '2011-09-10' - min(InvoiceDate::DATE) FILTER (past) AS days_since_first,
    count(DISTINCT date_trunc('month', InvoiceDate)) FILTER (past) AS months_active,
    count(DISTINCT InvoiceNo) FILTER (past) AS orders,
    round(log10(sum((Quantity * UnitPrice)::DECIMAL(18, 3)) FILTER (past) + 1), 2) AS log10_pounds,
    round(log10(count(DISTINCT StockCode) FILTER (past) + 1), 2) AS log10_products,
    CASE count(DISTINCT InvoiceNo) FILTER (NOT past)
        WHEN 0 THEN 'lapsed' WHEN 1 THEN 'occasional' WHEN 2 THEN 'occasional' ELSE 'loyal'
    END AS segment
FROM purchases
GROUP BY CustomerID
HAVING bool_or(past)
"""


def prepare(order_lines: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "dpops.toml").exists():
        shutil.copy(Path(__file__).with_name("dpops.toml"), folder)
    with duckdb.connect() as database:
        lines = database.read_parquet(str(order_lines))
        lines.query("lines", CUSTOMERS).write_csv(str(folder / "customers.csv"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__.splitlines()[0])
    prepare(Path(sys.argv[1]), Path(sys.argv[2]))

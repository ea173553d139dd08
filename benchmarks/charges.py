"""Time a charge at 100,000 entries against one at 100, on SQLite and PostgreSQL.

The aim is a ratio of at most 1.5. Each ledger has a link and a line in its witness for every entry,
and passes `verify`, which is timed too.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from sqlalchemy import insert

from dpops import Gaussian, Ledger
from dpops.accounting.rdp import price
from dpops.ledger import budgets
from dpops.ledger.database import Database
from dpops.ledger.integrity import chain, copy
from dpops.ledger.ledger import database_of
from dpops.ledger.tables import ChargeRow, EntryRow, LinkRow
from tests.postgres import Server

SIZES, ROUNDS, AIM = (100, 100_000), 60, 1.5
COUNT = Gaussian(noise_multiplier=5000)


def filled(folder: Path, size: int) -> Ledger:
    """Write in bulk the rows and links that so many charges would leave."""
    ledger = Ledger.create(f"sqlite:///{folder}/ledger.db")
    ledger.create_budget("people", epsilon=1, delta=1e-6, typical=COUNT)
    curve, ids = price(COUNT), range(1, size + 1)
    with database_of(ledger).write() as session:
        budget, head = budgets.get(session, "people"), chain.head(session)
        charge = {"budget_id": budget.id, "purpose": "A count"}
        entry = {"name": COUNT.kind, "block": "all", "mechanism": COUNT, "curve": curve}
        session.execute(insert(ChargeRow), [{**charge, "id": n, "key": f"key {n}"} for n in ids])
        session.execute(insert(EntryRow), [{**entry, "id": n, "charge_id": n} for n in ids])
        budgets.add_to_total(budget, [("all", curve)] * size)
        prints = {name: chain.fingerprints(session, name) for name in ("charges", "entries")}
        links, digest = [], head.digest
        for n in ids:
            rows = {"charges": [n], "entries": [n]}
            digest = chain.digest_of(digest, rows, prints)
            links.append({"id": head.id + n, "rows": rows, "digest": digest})
        session.execute(insert(LinkRow), links)
    return ledger


def on_postgres(folder: Path, server: Server) -> Ledger:
    """Move a duplicate, and keep its witness, so that this one is as long as the original's."""
    twin = shutil.copytree(folder, f"{folder}-twin")
    url = f"{server.new_database()}?witness={twin}"
    copy.move(database_of(Ledger.open(f"sqlite:///{twin}/ledger.db")), Database(url))
    return Ledger.open(url)


def seconds_to_charge(ledger: Ledger, key: str) -> float:
    began = time.perf_counter()
    ledger.charge("people", COUNT, purpose="A count", key=key)
    return time.perf_counter() - began


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="dpops-charges-") as home, Server() as server:
        ledgers = {}
        for size in SIZES:
            ledgers["SQLite", size] = filled(Path(home, str(size)), size)
            ledgers["PostgreSQL", size] = on_postgres(Path(home, str(size)), server)
        rounds = [
            {which: seconds_to_charge(ledger, f"round {n}") for which, ledger in ledgers.items()}
            for n in range(ROUNDS)
        ]
        ratios = []
        for name in ("SQLite", "PostgreSQL"):
            few, many = (statistics.median(one[name, size] for one in rounds) for size in SIZES)
            ratios.append(many / few)
            print(f"{name}: {1000 * few:.1f} ms, then {1000 * many:.1f} ms: {many / few:.2f} times")
            began, began_cpu = time.perf_counter(), time.process_time()
            if problems := ledgers[name, SIZES[-1]].verify().problems:
                raise SystemExit(problems[0])
            wall, cpu = time.perf_counter() - began, time.process_time() - began_cpu
            print(f"{name}: verify takes {wall:.0f} s ({cpu:.0f} s of CPU)", flush=True)
    return 0 if max(ratios) <= AIM else 1


if __name__ == "__main__":
    sys.exit(main())

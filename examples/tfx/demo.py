"""Run the TFX pipeline each quarter, on generated patients, until the budget says no."""

import logging
import os
import tempfile
from pathlib import Path

from dpops.demo import hospital_data
from dpops.operations.init_project import initialise


def main() -> None:
    print("Importing TFX, which takes a while. The patients are generated; none is a real person.")
    from dpops_tfx.__main__ import main as run_pipeline

    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="dpops-demo-") as scratch:
        project = hospital_data.write_project(Path(scratch))
        os.environ["DPOPS_LEDGER"] = project.ledger_url  # Never a real ledger.
        initialise(project)
        for quarter in range(1, 6):
            hospital_data.write_quarter(Path(scratch), quarter)
            print(f"Quarter {quarter}", flush=True)
            if run_pipeline(["-p", str(project.file)]) not in (0, 3):
                raise SystemExit(1)


if __name__ == "__main__":
    main()

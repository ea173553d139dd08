"""Runs `dpops.operations.subprocess_entry` under the name by which Airflow's provider starts it.

The provider and the training environment are separate installs, so this name can never change.
"""

import runpy

if __name__ == "__main__":
    runpy.run_module("dpops.operations.subprocess_entry", run_name="__main__")

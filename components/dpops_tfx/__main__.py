"""Run a project's pipeline under LocalDagRunner. The exit status is that of `dpops run`."""

import argparse
import sys

from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import Metadata
from tfx.types import artifact_utils

from dpops.cli.console import EXIT_STATUS
from dpops.errors import DpopsError
from dpops.project import lock
from dpops.project.project import Project
from dpops_tfx.artifacts import described
from dpops_tfx.pipeline import create_pipeline


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m dpops_tfx", description=__doc__)
    parser.add_argument("-p", "--project", default="dpops.toml", metavar="FILE")
    file = parser.parse_args(arguments).project
    try:
        lock.open_ledger(Project.load(file))  # Before ExampleGen copies any row.
        pipeline = create_pipeline(file)
        LocalDagRunner().run(pipeline)
    except DpopsError as error:
        print(error, file=sys.stderr)
        return 2
    with Metadata(pipeline.metadata_connection_config) as metadata:
        kind = metadata.store.get_artifact_type("PushedModel")
        newest = max(metadata.store.get_artifacts_by_type(kind.name), key=lambda one: one.id)
    pushed = artifact_utils.deserialize_artifact(kind, newest)
    result, place = described(pushed), pushed.get_string_custom_property("pushed_destination")
    print(f"{result.outcome}: {place or ' '.join(result.reasons) or 'nothing was spent.'}")
    return EXIT_STATUS.get(result.outcome, 0)


if __name__ == "__main__":
    sys.exit(main())

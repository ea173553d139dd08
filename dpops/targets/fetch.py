"""Reads a published model back from its address."""

import re

from dpops.errors import InputError
from dpops.project.project import Project
from dpops.project.settings import PROJECT_NAME
from dpops.stores.bucket import Bucket
from dpops.targets.artifact import NOTES, Artifact
from dpops.targets.bucket import BucketTarget, read_files
from dpops.targets.mlflow_registry import MlflowTarget

_REGISTERED = re.compile(rf"models:/({PROJECT_NAME.strip('^$')})(/\d+|@[\w-]+)")


def fetch(project: Project, address: str) -> Artifact:
    """The files at a bucket's address, or those of a version in the project's MLflow registry."""
    if not address.startswith("models:"):
        return from_bucket(Bucket(address, project.deploy_login))
    if not (named := _REGISTERED.fullmatch(address)):
        raise InputError(
            "A registered model's address is models:/NAME/NUMBER or models:/NAME@ALIAS."
        )
    if not (server := project.settings.deploy.mlflow):
        raise InputError(f"{address} needs a registry. Name its server in [deploy] mlflow.")
    return MlflowTarget(server, named[1], project.mlflow_login).export_of(named[2])


def from_bucket(bucket: Bucket) -> Artifact:
    """One version's files or, given the folder of all versions, those of the one in service."""
    version = BucketTarget(bucket).version_in_service()
    with bucket.login.explained(f"read {bucket.address}"):
        folder = f"{bucket.path}/{version}" if version else bucket.path
        if not bucket.fs.isfile(f"{folder}/{NOTES}"):
            raise InputError(
                f"{bucket.address} holds no model that dpops exported: it lacks {NOTES}.\n"
                "  Give one version's folder, or the folder of one project's versions."
            )
        return Artifact.from_files(read_files(bucket, folder))

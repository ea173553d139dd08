"""Where models are published."""

from typing import Any

from dpops.arguments import is_address
from dpops.project.project import Project
from dpops.stores.bucket import Bucket
from dpops.targets.base import Target
from dpops.targets.bucket import BucketTarget
from dpops.targets.folder import FolderTarget
from dpops.targets.mlflow_registry import MlflowTarget
from dpops.targets.several import SeveralTargets


def project_target(project: Project) -> Target[Any]:
    """The places that the project file's `[deploy]` table names."""
    deploy = project.settings.deploy
    targets: list[Target[Any]] = []
    if is_address(deploy.path):
        address = f"{deploy.path.rstrip('/')}/{project.name}"
        targets.append(BucketTarget(Bucket(address, project.deploy_login)))
    elif deploy.has_path:
        targets.append(FolderTarget(project.serving))
    if deploy.mlflow:
        targets.append(MlflowTarget(deploy.mlflow, project.name, project.mlflow_login))
    return SeveralTargets(targets)

"""Where a project's rows come from."""

from dpops.project.project import Project
from dpops.sources.base import Source
from dpops.sources.files import FileSource, project_files


def project_source(project: Project) -> Source:
    """The source that the project file's `[data]` table names."""
    return FileSource(lambda: project_files(project))

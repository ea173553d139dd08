"""The application that the plugin mounts. Airflow leaves it open, so each route needs a user."""

from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from dpops.airflow.hook import load_project
from dpops.errors import DpopsError
from dpops.ledger import cycles, models
from dpops.monitoring.web import api, views
from dpops.project import lock
from dpops.project.project import Project

_UNSET = (
    "Name the project files in Airflow's setting [dpops] projects (AIRFLOW__DPOPS__PROJECTS), "
    "with commas between them, and restart the API server."
)

app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET"))])
views.explain_refusals(app)
app.include_router(views.router, prefix="/projects/{project}")
app.include_router(api.router, prefix="/projects/{project}")


def _configured() -> tuple[list[Project], list[str]]:
    """The projects, and why any could not be read. A request never chooses a file."""
    files = (conf.get("dpops", "projects", fallback=None) or "").split(",")
    found: dict[str, Project] = {}
    problems = []
    for file in filter(None, map(str.strip, files)):
        try:
            project = load_project(file, conf.get("dpops", "conn_id", fallback=None))
        except DpopsError as error:
            problems.append(str(error))
            continue
        if found.setdefault(project.name, project).file != project.file:
            problems.append(f'{file} is left out: another project is named "{project.name}".')
    return list(found.values()), problems if found or problems else [_UNSET]


def _project_of(request: Request) -> Project:
    for project in _configured()[0]:
        if project.name == request.path_params["project"]:
            return project
    raise HTTPException(404, "[dpops] projects names no readable project of this name.")


app.state.project_of = _project_of


@app.get("/")
def index() -> Response:
    projects, problems = _configured()
    if len(projects) == 1 and not problems:
        return RedirectResponse(f"projects/{projects[0].name}/")
    return views.page("projects.html", projects=projects, problems=problems)


@app.get("/cycle")
def cycle(key: str, file: str = "") -> Response:
    """Where a task's link leads: to its cycle's model or, if there is none, to its project."""
    projects = _configured()[0]
    named = [project for project in projects if str(project.file) == file]
    # A task's `project` may be a template or a relative path, and then its key must tell.
    for project in named or projects:
        with lock.open_ledger(project).read() as session:
            found, _ = cycles.with_key(session, project.name, key)
            model = found and models.of_cycle(session, found)
        if found or named:
            page = f"models/{model.digest}" if model else ""
            return RedirectResponse(f"projects/{project.name}/{page}")
    return RedirectResponse("./")

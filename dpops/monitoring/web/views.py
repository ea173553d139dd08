"""The pages. Their links are relative, so they work under any prefix."""

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from dpops.errors import DpopsError
from dpops.ledger import budgets, cycles
from dpops.monitoring import summaries, trend
from dpops.monitoring.history import payments
from dpops.monitoring.pages.rendering import render
from dpops.monitoring.web.reading import budget_named, model_with, reading
from dpops.project import lock
from dpops.release import policies

router = APIRouter()
_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'self'"}


def page(template: str, **values: object) -> HTMLResponse:
    return HTMLResponse(render(template, **values), headers=_HEADERS)


def explain_refusals(app: FastAPI) -> None:
    """A page for a browser and JSON for a program. A ledger that cannot be read is a 503."""

    def explain(request: Request, error: Exception) -> Response:
        refusal = error if isinstance(error, HTTPException) else HTTPException(503, str(error))
        if "text/html" in request.headers.get("accept", ""):
            html = render("problem.html", problem=refusal.detail)
            return HTMLResponse(html, refusal.status_code, refusal.headers)
        return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)

    app.add_exception_handler(DpopsError, explain)
    app.add_exception_handler(HTTPException, explain)


@router.get("/")
def overview(request: Request) -> HTMLResponse:
    with reading(request) as (session, project):
        own, *others = summaries.statuses(session, project)
        row = lock.budget_of(session, project)
        paid = payments(session, row)
        measured = [p.measurement for p in paid if p.project == project.name and p.measurement]
        return page(
            "project.html",
            project=project,
            budget=own,
            others=others,
            paid=paid,
            share=project.cycle_share * (1 - row.drift_share),
            serving=cycles.current_deployment(session, project.name),
            verdict=cycles.last_verdict(session, project.name),
            policy=policies.in_force(session, project.name, project.settings.gate),
            aucs=[m.attack_auc for m in measured if m.attack_auc],
            trend=trend.of_project(session, project.name),
            drift=summaries.drift_checks(session, project.name),
        )


@router.get("/budget")
def budget(request: Request, name: str) -> HTMLResponse:
    with reading(request) as (session, project):
        row = budget_named(session, name)
        share = project.cycle_share if name == project.settings.budget.name else row.cycle_share
        status, paid = budgets.status(row, share), payments(session, row)
        share = share and share * (1 - row.drift_share)
        return page("budget.html", project=project, row=row, budget=status, paid=paid, share=share)


@router.get("/models/{digest}")
def model(request: Request, digest: str) -> HTMLResponse:
    with reading(request) as (session, project):
        summary = summaries.of_model(session, project, model_with(session, digest))
        checks = summaries.drift_checks(session, project.name)
        since = [check for check in checks if check.figures.reference == digest]
        return page("model.html", project=project, model=summary, since=since)

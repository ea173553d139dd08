"""The routes of the HTML pages. Their links are relative, so they work under any prefix."""

from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from sqlalchemy.orm import Session

from dpops.errors import DpopsError
from dpops.gate import policies
from dpops.ledger import budgets, cycles
from dpops.ledger.integrity import chain
from dpops.ledger.integrity.verification import verify
from dpops.ledger.tables import BudgetRow
from dpops.monitoring import budget_history, caveats, summaries, trend
from dpops.monitoring.explanation import stored_explanation
from dpops.monitoring.history import payments
from dpops.monitoring.pages.rendering import render
from dpops.monitoring.web.dependencies import (
    Together,
    budget_named,
    model_with,
    party_table,
    reading,
)
from dpops.project import lock

router = APIRouter()
_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'self'"}


def page(template: str, **values: object) -> HTMLResponse:
    """Render a template as a response that is not cached and that other sites cannot frame."""
    return HTMLResponse(render(template, **values), headers=_HEADERS)


def explain_refusals(app: FastAPI) -> None:
    """Install error handlers that answer in HTML for browsers and in JSON otherwise.

    A `DpopsError`, such as a ledger that cannot be read, becomes a 503.
    """

    def explain(request: Request, error: Exception) -> Response:
        refusal = error if isinstance(error, HTTPException) else HTTPException(503, str(error))
        if "text/html" in request.headers.get("accept", ""):
            html = render("problem.html", problem=refusal.detail)
            return HTMLResponse(html, refusal.status_code, refusal.headers)
        return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)

    app.add_exception_handler(DpopsError, explain)
    app.add_exception_handler(HTTPException, explain)


def _of_budget(
    session: Session, row: BudgetRow, cycle_share: float | None, together: Together
) -> dict[str, Any]:
    status, paid = budgets.status(row, cycle_share), payments(session, row)
    given, table = budget_history.of_budget(session, row), party_table(session, row, together)
    head = chain.head(session)
    return {
        "budget": status,
        "paid": paid,
        "share": cycle_share and cycle_share * budgets.for_cycles(row.drift_share, row.renews),
        "terms": given,
        "table": table,
        "flags": list(caveats.of_budget(status, given, paid, table)),
        "head": head and head.digest,
    }


@router.get("/")
def overview(request: Request, together: Together = None) -> HTMLResponse:
    with reading(request) as (session, project):
        _, *others = summaries.statuses(session, project)
        own = _of_budget(session, lock.load_budget(session, project), project.cycle_share, together)
        paid = own["paid"]
        measured = [p.measurement for p in paid if p.project == project.name and p.measurement]
        return page(
            "project.html",
            project=project,
            **own,
            others=others,
            serving=cycles.current_deployment(session, project.name),
            verdict=cycles.last_verdict(session, project.name),
            policy=policies.in_force(session, project.name, project.settings.gate),
            aucs=[m.attack_auc for m in measured if m.attack_auc],
            trend=trend.of_project(session, project.name),
            drift=summaries.drift_checks(session, project.name),
        )


@router.get("/budget")
def budget(request: Request, name: str, together: Together = None) -> HTMLResponse:
    with reading(request) as (session, project):
        row = budget_named(session, name)
        share = project.cycle_share if name == project.settings.budget.name else row.cycle_share
        shown = _of_budget(session, row, share, together)
        return page("budget.html", project=project, row=row, **shown)


@router.get("/verification")
def verification(request: Request) -> HTMLResponse:
    """Verify the ledger. This reads every row, so it is not part of the overview page."""
    project = request.app.state.project_of(request)
    return page("verification.html", project=project, found=verify(lock.open_ledger(project)))


@router.get("/models/{digest}")
def model(request: Request, digest: str) -> HTMLResponse:
    with reading(request) as (session, project):
        summary = summaries.of_model(session, project, row := model_with(session, digest))
        checks = summaries.drift_checks(session, project.name)
        since = [check for check in checks if check.figures.reference == digest]
        return page(
            "model.html",
            project=project,
            model=summary,
            since=since,
            effects=stored_explanation(row),
        )

"""The read-only JSON API."""

import re

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse

from dpops.monitoring import summaries, trend
from dpops.monitoring.history import payments
from dpops.monitoring.json_values import jsonable
from dpops.monitoring.web.dependencies import (
    Together,
    budget_named,
    model_with,
    party_table,
    reading,
)
from dpops.project import lock

router = APIRouter(prefix="/api")


def _json(value: object) -> JSONResponse:
    return JSONResponse(jsonable(value), headers={"Cache-Control": "no-store"})


@router.get("/budgets")
def budgets(request: Request) -> JSONResponse:
    with reading(request) as (session, project):
        return _json({"budgets": summaries.statuses(session, project)})


@router.get("/history")
def history(request: Request, budget: str | None = None) -> JSONResponse:
    with reading(request) as (session, project):
        row = budget_named(session, budget) if budget else lock.load_budget(session, project)
        return _json({"history": payments(session, row)})


@router.get("/parties")
def parties(request: Request, budget: str | None = None, together: Together = None) -> JSONResponse:
    with reading(request) as (session, project):
        row = budget_named(session, budget) if budget else lock.load_budget(session, project)
        return _json({"budgets": [party_table(session, row, together)]})


@router.get("/models")
def models(request: Request) -> JSONResponse:
    with reading(request) as (session, project):
        rows = summaries.own_models(session, project)
        return _json({"models": [summaries.of_model(session, project, row) for row in rows]})


@router.get("/models/{digest}")
def model(request: Request, digest: str) -> JSONResponse:
    with reading(request) as (session, project):
        return _json(summaries.of_model(session, project, model_with(session, digest)))


@router.get("/drift")
def drift(request: Request) -> JSONResponse:
    with reading(request) as (session, project):
        checks = summaries.drift_checks(session, project.name)
        return _json({"drift": checks, "attack_trend": trend.of_project(session, project.name)})


@router.get("/gate/{digest}")
def gate(request: Request, digest: str) -> JSONResponse:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise HTTPException(422, "A digest is 64 hexadecimal digits, in lower case.")
    with reading(request) as (session, project):
        return _json(summaries.gate_answer(session, project, digest))

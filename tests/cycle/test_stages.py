"""What all stages have in common."""

from collections import Counter

from dpops.cycle.runner import STAGES
from dpops.data.table import Table
from dpops.ledger.database import Database
from dpops.sources.files import FileSource


def test_a_stage_lists_the_data_once_and_parses_it_once(toy_clinic, monkeypatch):
    toy_clinic.ready(cycles=1).add_visits(500)
    calls = Counter()
    for owner, name in ((FileSource, "partitions"), (Table, "__init__"), (Database, "open")):

        def counted(*given, real=getattr(owner, name), name=name, **named):  # noqa: B008
            calls[name] += 1
            return real(*given, **named)

        monkeypatch.setattr(owner, name, counted)
    for stage in STAGES:
        calls.clear()
        assert toy_clinic("stage", stage, "--json").status == 0
        reads = int(stage not in ("gate", "deploy"))
        assert (calls["partitions"], calls["__init__"], calls["open"]) == (reads, reads, 1), stage


def test_an_unknown_learner_is_refused_for_free(toy_clinic):
    ran = toy_clinic.ready().edit('"toy"', '"forest"')("run")
    assert (ran.status, 'no learner "forest"' in ran.err, toy_clinic.used) == (2, True, 0)

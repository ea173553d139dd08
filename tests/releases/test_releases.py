"""What each release stored must open whole. Never edit a release's folder; add a migration."""

import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.renewing import Tally, deliver
from tests.support import Clinic

RELEASES = sorted(lock.parent for lock in Path(__file__).parent.glob("*/dpops.lock"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    clinic = Clinic(tmp_path / "clinic", copy_of=SimpleNamespace(folder=request.param))
    with tarfile.open(clinic.folder / "ledger.tar.xz") as archive:
        archive.extractall(clinic.folder, filter="data")
    (clinic.folder / "visits").mkdir()
    return clinic, json.loads((clinic.folder / "shown.json").read_text())


def assert_holds(now, then):
    """A later release may say more, and nothing else."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, rel=1e-9, abs=0) if isinstance(then, float) else then)


def test_a_release_is_kept():
    assert RELEASES


def test_it_shows_what_it_showed(stored):
    clinic, shown = stored
    for command in ("status", "history", "parties", "verify"):
        assert_holds(clinic(command, "--json").json, shown[command])


def test_its_model_scores_as_it_did_and_its_people_are_still_known(stored, monkeypatch):
    clinic, shown = stored
    scored = clinic("predict", deliver(clinic, "all", range(3))).out
    now, then = (
        [float(row.split(",")[1]) for row in t.split()[1:]] for t in (scored, shown["predict"])
    )
    assert now == pytest.approx(then, abs=1e-5)

    # Patient 7 has opted out. The first 4,000 have room for one more cycle, and not for two.
    tally, old, new = Tally(clinic, monkeypatch), set(range(4000)), set(range(8000, 12_000))
    deliver(clinic, "all", old | new)
    for read in (old - {7} | new, new):
        assert tally("run", "--again").json["outcome"] == "awaiting_approval"
        assert tally.read == read
        assert clinic("reject", "--name", "officer", "--reason", "A trial").status == 0
    assert clinic("verify").status == 0

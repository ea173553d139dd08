import shutil
from pathlib import Path
from unittest import mock

import pytest
import sqlalchemy as sa

import dpops
from dpops.ledger import people
from dpops.ledger.database import Database
from dpops.ledger.integrity import copy as moving
from dpops.ledger.integrity.recovery import recover
from dpops.ledger.ledger import database_of
from tests.ledger.admin import SIGNED, back_up, funded, pay, sql


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


def copied(ledger, target):
    moving.move(database_of(ledger), Database(target))
    return dpops.Ledger.open(target)


def test_a_copy_goes_on_where_the_original_stopped_and_can_go_back(url, postgres, tmp_path):
    original = funded(url)
    with database_of(original).write() as session:
        key = people.key(session, create=True)
    status, head = original.status("people"), original.verify().head
    restore = back_up(url, tmp_path)

    copy = copied(original, postgres.new_database())
    assert (copy.identity, copy.status("people")) == (original.identity, status)
    assert (copy.verify().head, copy.verify().witnessed) == (head, 4)
    assert pay(copy).id == 2
    with database_of(copy).read() as session:
        assert people.key(session) == key
    for closed in (lambda: pay(original), lambda: original.status("people"), original.verify):
        with pytest.raises(dpops.LedgerError, match="has moved to postgresql") as refusal:
            closed()
        assert postgres.password not in str(refusal.value)
    with pytest.raises(dpops.LedgerError, match="has moved"):
        copied(original, postgres.new_database())

    restore()
    for closed in (lambda: pay(original), lambda: recover(database_of(original), **SIGNED)):
        with pytest.raises(dpops.LedgerError, match="backup of one that"):
            closed()

    back = copied(copy, f"sqlite:///{tmp_path}/back/ledger.db")
    assert pay(back).id == 3
    assert back.verify().ok


def test_a_failed_copy_leaves_the_original_open_and_the_target_empty(url, postgres):
    original, target = funded(url), postgres.new_database()
    with pytest.raises(dpops.LedgerError, match="cannot be merged"):
        copied(original, url)
    with pytest.raises(dpops.LedgerError, match="does not exist"):
        copied(original, postgres.url("missing"))

    database = Database(target)

    @sa.event.listens_for(database.store.engine, "before_cursor_execute")
    def cut_off(_connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO entries"):
            postgres.sql(f"SELECT pg_terminate_backend({cursor.connection.info.backend_pid}, 9999)")

    with pytest.raises(dpops.LedgerError, match=r"ledger at postgresql.* cannot be used"):
        moving.move(database_of(original), database)
    pay(original)
    status = original.status("people")
    assert copied(original, target).status("people") == status


def test_a_copy_that_fails_at_its_commit_is_mended_by_copying_again(url, postgres):
    original, target = funded(url), postgres.new_database()
    status, database = original.status("people"), Database(target)

    @sa.event.listens_for(database.store.engine, "commit")
    def die(_connection):
        raise RuntimeError("died")

    with pytest.raises(RuntimeError, match="died"):
        moving.move(database_of(original), database)
    assert copied(original, target).status("people") == status


def test_an_edited_ledger_is_not_copied(url, postgres):
    original, target = funded(url), postgres.new_database()
    sql(original, "UPDATE charges SET purpose = 'other'", guarded=False)
    with pytest.raises(dpops.InputError, match="passes `dpops verify`"):
        copied(original, target)
    assert not Database(target).exists()
    assert original.status("people").used > 0


def test_a_move_that_fails_to_retire_the_witness_is_finished_by_copying_again(
    url, postgres, tmp_path, monkeypatch
):
    original, target = funded(url), postgres.new_database()
    restore = back_up(url, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", mock.Mock(side_effect=OSError(5, "Input/output error")))
        with pytest.raises(dpops.LedgerError, match="Input/output"):
            copied(original, target)
    pay(copied(original, target))
    restore()
    with pytest.raises(dpops.LedgerError, match="backup of one that"):
        pay(original)


def test_a_move_brings_a_stale_witness_up_to_date(url, postgres, tmp_path):
    original, stale = funded(url), tmp_path / "stale"
    stale.mkdir()
    shutil.copy(database_of(original).witness.log.file, stale)
    pay(original)
    found = copied(original, f"{postgres.new_database()}?witness={stale}").verify()
    assert found.witnessed == found.links

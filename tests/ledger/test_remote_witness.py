"""A witness in a second database or in a bucket, and a key that is given as a secret."""

import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import dpops
from dpops.errors import LedgerUnavailable, RolledBack
from dpops.ledger import people
from dpops.ledger.integrity import witness_bucket
from dpops.ledger.integrity.witness_folder import FileLog
from dpops.ledger.integrity.witness_segments import SegmentLog
from dpops.ledger.ledger import database_of
from scripts.local_airflow import free_port
from tests.ledger import test_recovery as restores
from tests.ledger import test_verification as edits
from tests.ledger.admin import back_up, funded, pay
from tests.proxy import proxy_for
from tests.stack import without_password
from tests.support import dpops_command


@pytest.fixture(params=["database", "bucket"])
def place(request, postgres, monkeypatch):
    if request.param == "bucket":
        monkeypatch.setattr(witness_bucket, "_PER_FOLDER", 3)
        return f"{request.getfixturevalue('minio').new_bucket()}/witnesses"
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    return without_password(postgres.new_database(), postgres)


@pytest.fixture
def url(place, tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db?witness={place}"


@pytest.fixture
def any_url(place, postgres, monkeypatch):
    """No machine's folder holds the witness or the key."""
    monkeypatch.setenv("DPOPS_KEY", "ab" * 32)
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    monkeypatch.setenv("PGUSER", postgres.user)
    # The only @ is then in the witness's address.
    return f"postgresql://{postgres.new_database().partition('@')[2]}?witness={place}"


@pytest.fixture
def delete(place, postgres, request):
    """Deletes the segments whose numbers are in a range."""

    def from_database(numbers):
        postgres.sql(f"DELETE FROM dpops_witness WHERE segment = ANY(ARRAY{list(numbers)})", place)

    def from_bucket(numbers):
        fs = request.getfixturevalue("minio").fs
        fs.rm([path for path in fs.find(place) if path[-9:] in {f"{n:09}" for n in numbers}])

    return from_bucket if place.startswith("s3") else from_database


def test_a_restore_blocks_until_all_is_recorded_again(any_url, tmp_path):
    restores.test_a_restore_blocks_until_all_that_was_lost_is_recorded_again(any_url, tmp_path)


def test_a_rewritten_chain_is_found(url):
    edit = "UPDATE budgets SET first_epsilon = 30"
    edits.test_a_rewritten_chain_is_found_by_the_witness_and_recover_does_not_hide_it(
        funded(url), edit
    )


def test_a_charge_whose_writer_died_is_told_by_the_next(url, tmp_path, monkeypatch):
    restores.test_a_charge_whose_writer_died_before_telling_is_told_by_the_next(
        url, tmp_path, monkeypatch
    )


def test_a_lost_witness_stops_charges(url, delete):
    ledger = funded(url)
    delete(range(100))
    with pytest.raises(dpops.LedgerError, match="missing or empty"):
        pay(ledger)
    assert restores.recovered(ledger).new_witness
    pay(ledger)


def test_a_lost_segment_hides_no_rollback_and_is_reported(url, delete, tmp_path):
    ledger = funded(url)
    restore = back_up(url, tmp_path)
    for _ in range(3):
        pay(ledger)
    delete([4])
    restore()
    with pytest.raises(RolledBack):
        pay(ledger)
    done = restores.recovered(ledger)
    assert (done.charges, len(done.gaps)) == (2, 1)


def test_a_ledger_that_is_gone_is_rebuilt_and_not_started_again(clinic, place, monkeypatch):
    monkeypatch.setenv("DPOPS_LEDGER", url := f"sqlite:///{clinic.folder}/l.db?witness={place}")
    assert clinic("init").status == 0
    dpops.Ledger.open(url).spend("patients", dpops.Gaussian(noise_multiplier=2), purpose="x")
    used = clinic.used
    for name in ("l.db", "dpops.lock"):
        (clinic.folder / name).unlink()
    assert "its witness remains" in clinic("init").err
    assert clinic("recover", "--reason", "The disk failed").status == 0
    assert clinic.used == used > 0


def before_the_next_append(monkeypatch, act):
    """Act between a commit and the writing of its lines, when the ledger's lock is free."""
    append = SegmentLog.append

    def late(log, lines):
        monkeypatch.setattr(SegmentLog, "append", append)
        act()
        append(log, lines)

    monkeypatch.setattr(SegmentLog, "append", late)


def test_a_writer_that_is_overtaken_does_not_take_the_witness_back(url, tmp_path, monkeypatch):
    ledger = funded(url)
    restore = back_up(url, tmp_path)
    before_the_next_append(monkeypatch, lambda: pay(ledger))
    pay(ledger)
    assert ledger.verify().witnessed == ledger.verify().links
    restore()
    assert restores.recovered(ledger).charges == 2


def test_racing_writers_leave_every_link_in_the_witness_once(any_url):
    ledger = funded(any_url)
    count = dpops.Gaussian(noise_multiplier=100)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ledger.charge("people", count, purpose="x"), range(16)))
    assert ledger.verify().ok
    assert len(list(database_of(ledger).witness.facts())) == ledger.verify().links


def test_of_two_copies_that_write_at_once_one_is_stopped(url, tmp_path, monkeypatch):
    ledger = funded(url)
    shutil.copy(tmp_path / "ledger.db", tmp_path / "copy.db")
    copy = dpops.Ledger.open(url.replace("ledger.db", "copy.db"))
    before_the_next_append(monkeypatch, lambda: pay(copy, key="other"))
    for _ in range(2):
        with pytest.raises(RolledBack):
            pay(ledger)
    assert restores.recovered(ledger).charges == 1


def test_a_witness_moves_and_a_backup_cannot_go_on_with_the_old_one(place, tmp_path):
    plain = f"sqlite:///{tmp_path}/ledger.db"
    ledger, there = funded(plain), f"{plain}?witness={place}"
    restore = back_up(plain, tmp_path)
    for old, new in pairwise([plain, there, f"{plain}?witness={tmp_path}/other", there]):
        ran = dpops_command("copy", new, "--ledger", old)
        assert ran.status == 0, ran.text
        with pytest.raises(dpops.LedgerError, match="witness from before"):
            pay(ledger)
        pay(ledger := dpops.Ledger.open(new))
    restore()
    done = restores.recovered(ledger)
    assert (done.charges, done.new_witness, done.gaps) == (3, False, ())


def test_nothing_is_charged_if_the_bucket_refuses_writes(minio, tmp_path, monkeypatch):
    ledger = funded(f"sqlite:///{tmp_path}/ledger.db?witness={minio.new_bucket()}")
    before = ledger.status("people")
    with proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        proxy.before = lambda request: 403 if request.writes else None
        with pytest.raises(LedgerUnavailable, match="witness"):
            pay(ledger)
        assert ledger.status("people") == before
        proxy.before = lambda request: 403
        with pytest.raises(LedgerUnavailable, match="witness"):
            ledger.status("people")


def test_a_store_that_ignores_conditional_writes_is_refused(minio, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/ledger.db?witness={minio.new_bucket()}"
    with proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        proxy.before = lambda request: 200 if "If-None-Match" in request.headers else None
        with pytest.raises(dpops.LedgerError, match="cannot keep a witness"):
            dpops.Ledger.create(url)


def test_a_second_database_needs_only_select_and_insert_and_must_answer(postgres, tmp_path):
    witness, plain = postgres.new_database(), f"sqlite:///{tmp_path}/ledger.db?witness="
    before, user = funded(plain + witness).status("people"), f"u{uuid.uuid4().hex}"
    postgres.sql(f"CREATE ROLE {user} LOGIN PASSWORD 'hunter2'")
    postgres.sql(f"GRANT SELECT ON dpops_witness TO {user}", witness)
    narrow = witness.replace(f"dpops:{postgres.password}", f"{user}:hunter2")
    for address in (narrow.replace(f":{postgres.port}/", f":{free_port()}/"), narrow):
        with pytest.raises(LedgerUnavailable, match="witness") as refusal:
            pay(ledger := dpops.Ledger.open(plain + address))
        assert "hunter2" not in str(refusal.value)
    assert ledger.status("people") == before
    postgres.sql(f"GRANT INSERT ON dpops_witness TO {user}", witness)
    pay(ledger)


def test_a_database_that_holds_a_ledger_cannot_be_a_witness(postgres, tmp_path):
    url, other = postgres.new_database(), postgres.new_database()
    funded(other)
    for address in (f"{url}?witness={url}", f"sqlite:///{tmp_path}/l.db?witness={other}"):
        with pytest.raises(dpops.InputError, match="database of its own"):
            dpops.Ledger.create(address)


def test_a_given_key_is_written_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("DPOPS_KEY", key := "5e" * 32)
    with database_of(funded(f"sqlite:///{tmp_path}/ledger.db")).write() as session:
        assert people.key(session, create=True).hex() == key
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("option", ["key=" + "5e" * 32, "witness=postgresql://a:5e5e@db/w"])
def test_a_project_file_may_hold_no_such_secret(clinic, option):
    ran = clinic.edit("[data]", f'ledger = "sqlite:///l.db?{option}"\n[data]')("init")
    assert (ran.status, "holds a password" in ran.err, "5e5e" in ran.err) == (2, True, False)


def test_init_does_not_start_again_while_the_witness_cannot_be_read(clinic, minio, monkeypatch):
    url = f"sqlite:///{clinic.folder}/l.db?witness={minio.new_bucket()}"
    monkeypatch.setenv("DPOPS_LEDGER", url)
    clinic.ready()
    (old,) = minio.fs.ls(url.partition("=")[2])
    for name in ("l.db", "dpops.lock"):
        (clinic.folder / name).unlink()
    with proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        proxy.before = lambda request: 403 if f"{old}/0" in request.path else None
        assert clinic("init").status == 2
    assert not (clinic.folder / "l.db").exists()


def test_a_move_that_was_interrupted_catches_up_when_it_is_repeated(place, tmp_path, monkeypatch):
    ledger = funded(plain := f"sqlite:///{tmp_path}/ledger.db")
    restore, command = (
        back_up(plain, tmp_path),
        ("copy", f"{plain}?witness={place}", "--ledger", plain),
    )
    with monkeypatch.context() as patch:
        patch.setattr(FileLog, "retire", lambda log: None)
        assert dpops_command(*command).status == 0
    pay(ledger)
    assert dpops_command(*command).status == 0
    restore()
    with pytest.raises(RolledBack):
        dpops.Ledger.open(command[1]).status("people")


def test_a_move_to_the_same_place_by_another_name_leaves_a_witness(postgres, tmp_path):
    funded(url := f"sqlite:///{tmp_path}/ledger.db?witness={postgres.new_database()}")
    restore, other = back_up(url, tmp_path), url.replace("127.0.0.1", "localhost")
    assert dpops_command("copy", other, "--ledger", url).status == 0
    pay(ledger := dpops.Ledger.open(other))
    restore()
    assert restores.recovered(ledger).charges == 1


@pytest.mark.parametrize("option", ["?witnes=", "&witness="])
def test_a_mistyped_witness_option_is_named(option):
    with pytest.raises(dpops.InputError, match="another address in it"):
        dpops.Ledger.open(f"postgresql://127.0.0.1:9/l{option}postgresql://ann@127.0.0.1:9/w")

import gzip
import random
import time

import duckdb
import pytest

from dpops.errors import InputError, StoreUnavailable
from dpops.sources import project_source
from dpops.sources.base import Delivery
from dpops.sources.bucket import BucketSource
from dpops.stores import bucket as store
from tests.proxy import DROP, proxy_for
from tests.sources.contract import SourceContract, rows_in
from tests.stack import PATH, as_parquet, into_bucket, scores
from tests.support import Clinic, ToyClinic, dpops_command


@pytest.fixture
def proxy(minio, monkeypatch):
    with proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        yield proxy


def delivery_of(clinic):
    return Delivery.from_source(project_source(clinic.project))


class TestBucketSource(SourceContract):
    @pytest.fixture
    def clinic(self, tmp_path):
        (clinic := Clinic(tmp_path, people=50)).add_visits(80)
        return clinic

    @pytest.fixture(params=["parquet", "csv.gz"])
    def source(self, request, clinic, minio):
        folder = into_bucket(clinic, minio)
        for file in clinic.folder.glob("visits/*"):
            minio.fs.pipe_file(f"{folder}/{file.name}.gz", gzip.compress(file.read_bytes()))
        return project_source(clinic.edit("*.parquet", f"*.{request.param}").project)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.csv", ["a.csv"]),
        ("a.csv", ["a.csv"]),
        ("*/*.csv", ["b.csv"]),
        ("**/*.csv", ["a.csv", "b.csv", "c.csv"]),
        ("t.parquet", ["0.parquet"]),
        ("t.parquet/*/*", ["0.parquet"]),
    ],
)
def test_a_pattern_matches_what_it_would_on_disk(minio, pattern, found):
    names = "a.csv .a.csv x/b.csv x/y/c.csv .x/d.csv t.parquet/k=1/0.parquet t.parquet/k=1/_SUCCESS"
    bucket = minio.new_bucket()
    minio.fs.pipe({f"{bucket}/in/{name}": b"x" for name in names.split()})
    listed = BucketSource([store.Bucket(f"{bucket}/in/{pattern}")]).partitions()
    assert [part.name for part in listed] == found


def test_a_listing_of_several_pages_is_whole_or_an_error(minio, proxy):
    bucket = minio.new_bucket()
    minio.fs.pipe({f"{bucket}/{number}.csv": b"" for number in range(1010)})
    source = BucketSource([store.Bucket(f"{bucket}/*.csv")])
    assert len(source.partitions()) == 1010
    proxy.before = lambda request: 403 if "continuation-token" in request.path else None
    with pytest.raises(StoreUnavailable, match="Cannot list"):
        source.partitions()


def test_a_folder_that_may_not_be_listed_is_not_taken_for_an_empty_one(minio, proxy):
    bucket = minio.new_bucket()
    minio.fs.pipe({f"{bucket}/{folder}/1.csv": b"x" for folder in ("open", "closed")})
    proxy.before = lambda request: 403 if "closed" in request.path else None
    with pytest.raises(StoreUnavailable, match="Cannot list"):
        BucketSource([store.Bucket(f"{bucket}/*/*.csv")]).partitions()


@pytest.fixture
def wide(tmp_path, minio):
    """A clinic whose Parquet file is mostly a column that the project does not read."""
    clinic = Clinic(tmp_path, people=3000)
    address, file = f"{into_bucket(clinic, minio)}/1.parquet", tmp_path / "wide.parquet"
    notes = "list_reduce([md5(random()::VARCHAR) FOR _ IN range(100)], lambda a, b: a || b)"
    rows = f"read_csv('{tmp_path}/visits/1.csv', types = {{returned: VARCHAR}})"
    duckdb.sql(f"SELECT *, {notes} AS notes FROM {rows}").write_parquet(str(file))
    minio.fs.put_file(str(file), address)
    return clinic, address, file


def test_only_the_needed_columns_of_a_parquet_file_are_fetched(wide, proxy):
    clinic, _, file = wide
    assert len(rows_in(delivery_of(clinic), clinic).labels) == 3000
    assert sum(request.answer_size for request in proxy.seen) < file.stat().st_size / 5


@pytest.mark.parametrize("reads_before", [0, 1])
def test_a_file_that_is_replaced_while_it_is_read_is_refused(wide, minio, proxy, reads_before):
    clinic, address, file = wide
    delivery, other = delivery_of(clinic), random.Random(0).randbytes(file.stat().st_size)

    def replace(request):
        if sum("Range" in seen.headers for seen in proxy.seen) == reads_before + 1:
            minio.fs.pipe_file(address, other)

    proxy.before = replace
    with pytest.raises(InputError, match="changed while dpops was running"):
        rows_in(delivery, clinic)


def test_a_cycle_pays_once_for_the_same_rows_and_drift_and_predict_read_addresses(
    toy_clinic, minio
):
    clinic = toy_clinic.edit("[training]", "[drift]\nshare = 0.1\n[training]").ready(cycles=1)
    used, folder = clinic.used, into_bucket(clinic, minio)
    assert (clinic("run", "--json").json["outcome"], clinic.used) == ("unchanged", used)

    minio.fs.pipe_file(f"{folder}/2.parquet", as_parquet(new := clinic.add_visits()))
    assert scores(clinic("predict", f"{folder}/2.parquet")) == scores(clinic("predict", new))
    assert clinic("drift", f"{folder}/2.parquet", "--json").json["paid"]
    assert clinic("run", "--json").json["outcome"] == "deployed"
    assert clinic("run", "--json").json["outcome"] == "unchanged"


@pytest.mark.parametrize("fault", ["down", "slow", "denied", "no bucket", "empty"])
def test_a_fault_is_free_before_the_charge_and_after_it(
    toy_clinic, minio, proxy, monkeypatch, fault
):
    folder, clinic = into_bucket(toy_clinic, minio), toy_clinic.ready()
    text, other = clinic.file.read_text(), minio.new_bucket() if fault == "empty" else "s3://absent"

    def fails(*command):
        with monkeypatch.context() as patch:
            if fault in ("no bucket", "empty"):
                clinic.edit(folder, other)
            elif fault == "denied":
                minio.use(patch, password="the-wrong-secret")
            else:
                patch.setattr(store, "TIMEOUT_SECONDS", 0.1)
                patch.setattr(proxy, "before", lambda _: time.sleep(fault == "slow") or DROP)
            ran = clinic(*command)
        clinic.file.write_text(text)
        minio.use(monkeypatch, proxy.url)
        cause = "matches no file" if fault in ("no bucket", "empty") else "Cannot list"
        assert (ran.status, cause in ran.err) == (2, True), ran.text

    fails("run")
    assert clinic.used == 0
    assert clinic("stage", "charge").status == 0
    used = clinic.used
    fails("run")
    assert (clinic("run", "--json").json["outcome"], clinic.used) == ("deployed", used)


def test_new_drafts_from_a_folder_in_a_bucket_with_its_hive_columns(tmp_path, minio):
    clinic, bucket = ToyClinic(tmp_path / "clinic", people=300), minio.new_bucket()
    for region in ("north", "south"):
        minio.fs.pipe_file(f"{bucket}/v/region={region}/0.parquet", as_parquet(clinic.add_visits()))
    roles = ("--person", "patient", "--label", "returned", "--positive", "yes")
    ran = dpops_command("new", f"{bucket}/v/", *roles, "-p", file := tmp_path / "dpops.toml")
    assert ran.status == 0, ran.text
    assert f'path = "{bucket}/v/**/*.parquet"' in file.read_text()
    assert 'region = "category"' in file.read_text()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("simplecache::s3://bucket/*.csv", "copy on disk"),
        ("s3://key:hunter2@bucket/*.csv", "holds a password"),
        ("http://127.0.0.1:9/a.csv?X-Amz-Signature=hunter2", "holds a password"),
        ("nothing://bucket/*.csv", "Protocol not known"),
    ],
)
def test_an_address_that_cannot_be_used_is_explained(toy_clinic, path, cause):
    ran = toy_clinic.ready().edit(PATH, f'path = "{path}"')("run")
    assert (ran.status, cause in ran.err, "hunter2" in ran.text) == (2, True, False), ran.text

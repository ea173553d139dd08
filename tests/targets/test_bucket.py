import re

import pytest

import dpops
from dpops.stores.bucket import Bucket
from dpops.targets.artifact import files_digest
from dpops.targets.bucket import BucketTarget, read_files
from tests.minio import Minio
from tests.proxy import DROP, proxy_for
from tests.stack import deploying, scores
from tests.support import Clinic
from tests.targets import interrupted
from tests.targets.contract import FIRST, SECOND, TargetContract, publish


class TestBucketTarget(TargetContract):
    @pytest.fixture
    def target(self, minio):
        return BucketTarget(Bucket(f"{minio.new_bucket()}/models/clinic"))

    @pytest.fixture
    def stored(self, target, minio):
        return lambda: minio.fs.find(target.bucket.path.partition("/")[0])

    def test_no_version_can_be_loaded_before_it_is_whole(self, target, minio):
        loadable = []

        def look(request):
            files = read_files(Bucket("s3://", minio.login()), f"{target.bucket.path}/1")
            loadable.extend([files_digest(files)] * ("saved_model.pb" in files))

        with proxy_for(minio.url) as proxy:
            proxy.after = look
            publish(BucketTarget(Bucket(target.bucket.address, minio.login(proxy.url))), FIRST, 0)
        assert set(loadable) == {FIRST.digest}

    def test_a_whole_version_that_the_ledger_lost_is_kept_and_half_of_one_is_not(
        self, target, minio
    ):
        publish(target, FIRST, after=0)
        minio.fs.pipe_file(f"{target.bucket.path}/2/variables/a", b"half")
        assert target.serving_fault(1, FIRST.digest) is None
        assert publish(target, SECOND, after=0) == 3
        names = [path.rpartition("/")[2] for path in minio.fs.ls(target.bucket.path)]
        assert names == ["1", "3", "models.config"]


def in_service(minio, folder):
    """The number and digest of the version that TensorFlow Serving's configuration names."""
    config = minio.fs.cat_file(f"{folder}/models.config").decode()
    version = int(re.search(r"versions: (\d+)", config)[1])
    bucket = Bucket(f"{folder}/{version}", minio.login())
    return version, files_digest(read_files(bucket, bucket.path))


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_a_kill_at_each_step_leaves_the_old_version_in_service(clinic, monkeypatch, victim):
    with Minio() as minio, proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        bucket = minio.new_bucket()
        deploying(clinic.with_learner("boosted"), f'path = "{bucket}"')
        interrupted.with_a_model_waiting(clinic)
        old, used, seen = in_service(minio, f"{bucket}/clinic"), clinic.used, []
        cut = interrupted.kill if victim == "worker" else lambda worker: minio.kill()
        for _ in interrupted.deployments_cut_short(clinic, proxy, cut):
            minio.start()
            seen.append(in_service(minio, f"{bucket}/clinic"))
        minio.start()
        serving = clinic("status", "--json").json["serving"]
        assert (serving["fault"], clinic.used) == (None, used)
        assert in_service(minio, f"{bucket}/clinic") == (serving["version"], serving["digest"])
    assert len(seen) >= 4
    assert set(seen) == {old}


def test_other_charges_do_not_wait_for_an_upload(toy_clinic, minio, monkeypatch):
    clinic = deploying(toy_clinic, f'path = "{minio.new_bucket()}"')
    interrupted.with_a_model_waiting(clinic)

    def moves_a_model(request):
        is_listing, is_config = "list-type" in request.path, "models.config" in request.path
        has_body = request.method == "GET" or (request.method == "PUT" and request.body)
        return has_body and not (is_listing or is_config)

    with proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        paid = interrupted.charges_during_uploads(clinic, proxy, monkeypatch, moves_a_model)
    assert set(paid) == {True}


@pytest.mark.parametrize("fault", ["down", "read only", "no copies", "no bucket"])
def test_a_target_that_refuses_costs_nothing(toy_clinic, minio, monkeypatch, fault):
    bucket = "s3://absent" if fault == "no bucket" else minio.new_bucket()
    clinic = deploying(toy_clinic, f'path = "{bucket}/models"').ready()
    with proxy_for(minio.url) as proxy:
        minio.use(monkeypatch, proxy.url)
        proxy.before = {
            "down": lambda request: DROP,
            "read only": lambda request: 403 if request.writes else None,
            "no copies": lambda request: 403 if "copy-source" in str(request.headers) else None,
        }.get(fault, proxy.before)
        ran = clinic("run")
    assert (ran.status, f"Cannot write to {bucket}" in ran.err, clinic.used) == (2, True, 0)
    assert not minio.fs.exists("absent")


def test_gate_load_rollback_and_status_work_on_the_bucket(tmp_path, minio):
    clinic, bucket = Clinic(tmp_path).with_learner("boosted"), minio.new_bucket()
    deploying(clinic, f'path = "{bucket}/"').ready(cycles=2)
    assert clinic("rollback", "--json").json["model"]["path"] == f"{bucket}/clinic/3"
    assert not (tmp_path / "serving").exists()
    row = {"age": [70], "dose": [100], "plan": ["full"], "ward": ["north"]}
    (file := tmp_path / "row.csv").write_text("age,dose,plan,ward\n70,100,full,north\n")
    for address in (f"{bucket}/clinic", f"{bucket}/clinic/1"):
        assert clinic("gate", address).status == 0
        found = dpops.load(address).predict(row)["score"]
        assert found == pytest.approx(scores(clinic("predict", file)))

    minio.fs.pipe_file(f"{bucket}/clinic/3/extra", b"x")
    assert clinic("gate", f"{bucket}/clinic").status == 3
    assert clinic("gate", f"{bucket}/clinic/9").status == 2
    assert "not those of version 3" in clinic("status").text

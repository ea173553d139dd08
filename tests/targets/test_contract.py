"""What every `Target` must do."""

import pytest

from dpops.targets.artifact import Artifact
from dpops.targets.folder import FolderTarget

FIRST, SECOND = (Artifact.from_files({"a/model": text}) for text in (b"first", b"second"))


@pytest.fixture(params=[FolderTarget])
def target(request, tmp_path):
    return request.param(tmp_path / "serving/clinic")


def publish(target, artifact, after):
    with target.stage(artifact) as staged:
        return target.commit(staged, after)


def test_the_check_leaves_nothing(target, tmp_path):
    target.check()
    assert list(tmp_path.iterdir()) == []


def test_a_committed_model_is_served(target):
    assert publish(target, FIRST, after=0) == 1
    assert target.locate(1)
    assert target.serving_fault(1, FIRST.digest) is None
    assert target.serving_fault(1, SECOND.digest)


def test_a_staged_model_is_not_served_and_is_removed_unless_committed(target, tmp_path):
    publish(target, FIRST, after=0)
    before = sorted(tmp_path.rglob("*"))
    with target.stage(SECOND):
        assert (target.locate(2), target.serving_fault(1, FIRST.digest)) == (None, None)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_version_is_above_the_ledger_s_and_above_all_that_are_there(target):
    assert publish(target, FIRST, after=4) == 5
    assert publish(target, SECOND, after=2) == 6
    assert target.serving_fault(5, FIRST.digest)


def test_a_commit_that_the_ledger_missed_is_used_again(target):
    assert [publish(target, FIRST, after) for after in (0, 0, 1)] == [1, 1, 2]

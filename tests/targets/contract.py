"""What every `Target` must do.

Its tests subclass this, with a `target`, and with `stored`: a function that lists the files in it.
"""

from dpops.targets.artifact import NOTES, Artifact
from dpops.targets.provenance import Provenance

FIRST, SECOND = (
    Artifact.from_files({"saved_model.pb": text, "variables/a b": text, NOTES: text})
    for text in (b"first", b"second")
)


def publish(target, artifact, after):
    with target.stage(artifact, Provenance()) as staged:
        version = target.next_version(staged, after)
        assert target.commit(staged, version)
        return version


class TargetContract:
    def test_the_check_leaves_no_file(self, target, stored):
        target.check()
        assert stored() == []

    def test_a_committed_model_is_served(self, target):
        assert target.serving_fault(1, FIRST.digest)
        assert publish(target, FIRST, after=0) == 1
        assert target.serving_fault(1, FIRST.digest) is None
        assert target.serving_fault(1, SECOND.digest)

    def test_a_staged_model_is_not_served_and_is_removed_unless_committed(self, target, stored):
        publish(target, FIRST, after=0)
        before = stored()
        with target.stage(SECOND, Provenance()):
            assert target.serving_fault(1, FIRST.digest) is None
            assert stored() != before
        assert stored() == before

    def test_a_version_is_above_the_ledger_s_and_above_all_that_are_there(self, target):
        assert publish(target, FIRST, after=4) == 5
        assert publish(target, SECOND, after=2) == 6
        assert target.serving_fault(5, FIRST.digest)

    def test_a_commit_that_the_ledger_missed_is_used_again(self, target):
        assert [publish(target, FIRST, after) for after in (0, 0, 1)] == [1, 1, 2]
        assert target.serving_fault(2, FIRST.digest) is None

    def test_it_takes_a_higher_number_that_another_target_needs(self, target):
        publish(target, FIRST, after=0)
        with target.stage(FIRST, Provenance()) as staged:
            target.commit(staged, target.next_version(staged, 0) + 3)
        assert target.serving_fault(4, FIRST.digest) is None

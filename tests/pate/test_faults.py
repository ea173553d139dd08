"""Each way in which PATE could leak more than it was charged for is blocked by a direct check."""

import numpy as np
import pytest

from dpops.accounting.mechanisms.training import Pate
from dpops.data.population import Rows
from dpops.learners.pate import fit, teachers
from dpops.learners.pate.teacher_process import MARK
from dpops.noise import votes
from dpops.noise.generator import Generator
from tests.support import Clinic


def quota(**changes):
    def plant(patch):
        def made(mechanism):
            honest = votes.VoteQuota(mechanism)
            vars(honest).update({name: of(getattr(honest, name)) for name, of in changes.items()})
            return honest

        patch.setattr(fit, "VoteQuota", made)

    return plant


def one_noise_for_all_classes(patch):
    class Repeating(Generator):
        def normal(self, count):
            return np.repeat(super().normal(count // 2), 2)

    patch.setattr(votes, "Generator", Repeating)


def parts_by_position(patch):
    patch.setattr(
        teachers, "partition", lambda rows, n: np.array_split(np.argsort(rows.person_index), n)
    )


def parts_by_row(patch):
    patch.setattr(
        teachers, "partition", lambda rows, n: np.array_split(np.arange(len(rows.labels)), n)
    )


def weighted_votes(patch):
    def tally(ballots, queries, classes):
        counts = np.zeros((queries, classes))
        for ballot in ballots:
            if ballot.shape == (queries,):
                counts[:, 1] += np.nan_to_num(ballot)
                counts[:, 0] += 1 - np.nan_to_num(ballot)
        return counts

    patch.setattr(votes, "tally", tally)


def one_process_for_all_teachers(patch):
    from multiprocessing.connection import Pipe

    from dpops.learners.pate import teacher_process

    run = teachers.Teachers._run
    patch.setattr(teacher_process, "_marks", [])

    def here(self, task, longest):
        if task[0] != MARK:
            return run(self, task, longest)
        own, theirs = Pipe()
        own.send(task)
        teacher_process.teach(None, theirs)
        return own.recv_bytes()

    patch.setattr(teachers.Teachers, "_run", here)


@pytest.mark.parametrize(
    ("plant", "check"),
    [
        (quota(noise=lambda sd: 0.9 * sd), "noise in the run"),
        (one_noise_for_all_classes, "noise in the run"),
        (quota(left=lambda queries: queries + 1), "queries"),
        (parts_by_position, "partition"),
        (parts_by_row, "partition"),
        (weighted_votes, "one vote"),
        (one_process_for_all_teachers, "teachers apart"),
    ],
)
def test_a_planted_fault_is_blocked(tmp_path, monkeypatch, plant, check):
    clinic = Clinic(tmp_path / "clinic").with_learner("pate").ready()
    plant(monkeypatch)
    ran = clinic("run")
    assert (ran.status, f"audit failed: {check}:" in ran.out) == (3, True), ran.text


def test_all_of_a_persons_rows_go_to_one_teacher_and_every_row_to_some_teacher():
    people = np.random.default_rng(0).integers(0, 2**30, 500).repeat(3)
    rows = Rows({}, np.zeros(len(people), np.float32), people, np.zeros(len(people), np.int32))
    parts = teachers.partition(rows, 7)
    assert sorted(np.concatenate(parts)) == list(range(len(people)))
    assert sum(len(set(people[part])) for part in parts) == len(set(people))


def test_no_query_is_answered_beyond_those_charged_for():
    charged = votes.VoteQuota(Pate(queries=3, noise_sd=1e-3, partition_by_person=True))
    assert charged.labels([np.array([1, 0]), np.array([1, 7])], 2, 2).tolist() == [1, 0]
    with pytest.raises(RuntimeError, match="beyond those charged"):
        charged.labels([], 2, 2)

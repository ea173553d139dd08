"""People are the same people whether or not a label is read."""

import pytest

from dpops.cycle.context import StageContext
from dpops.data.person_filter import PersonFilter
from dpops.data.reader import read_people
from dpops.errors import InputError
from dpops.project import lock
from dpops.project.schema import Columns
from dpops.sources.files import list_files
from tests.data.deliveries import write_csv


def read_without_label(clinic, ids):
    file = write_csv(clinic.folder / "ages.csv", {"patient": ids, "age": range(len(ids))})
    project = clinic.project
    with StageContext(project).database.read() as session:
        allowed = PersonFilter.from_budget(session, project, lock.load_budget(session, project))
    columns = Columns(features={"age": "number"})
    people = read_people(list_files(file), project.settings, columns, allowed)
    return people.train + people.holdout


def test_ids_are_normalised_and_opt_outs_applied(toy_clinic):
    assert toy_clinic.ready()("opt-out", "8").status == 0
    rows = read_without_label(toy_clinic, ["7", "007", " 7.0", "008", "9"])
    assert sorted(rows.columns["age"]) == [0, 1, 2, 4]
    assert len(set(rows.person_index)) == 2


@pytest.mark.parametrize(("ids", "cause"), [(["7", ""], "is missing"), (["a", "A"], "letter case")])
def test_unclear_ids_are_refused(toy_clinic, ids, cause):
    with pytest.raises(InputError, match=cause):
        read_without_label(toy_clinic.ready(), ids)

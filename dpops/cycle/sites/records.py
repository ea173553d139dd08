"""The totals that a site keeps, so that a stage which fails goes on from its last sum.

Every total is noised and paid for, so the files need no more care than the ledger does.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from dpops.cycle.sites.messages import Total
from dpops.errors import InputError
from dpops.noise.histogram import Floats
from dpops.project.project import Project


class Record:
    """One stage's file: the keyed hash of the rows that it began with, then a line a total."""

    def __init__(self, project: Project, identity: str) -> None:
        self._project, self._file = project, _folder(project) / identity

    def read(self) -> tuple[list[str | None], list[Total]]:
        """The hash, in a list that is empty if there is no record, and the whole totals."""
        began: list[str | None] = []
        totals = []
        with suppress(OSError, ValueError, ValidationError), self._file.open("rb") as lines:
            began = [json.loads(lines.readline())]
            for line in lines:
                totals.append(Total.model_validate_json(line))
        return began, totals

    def has_others(self) -> bool:
        """Whether another attempt at the same stage has left totals."""
        found = self._file.parent.glob(self._file.name[:32] + "?" * 32)
        others = (Record(self._project, file.name) for file in found if file != self._file)
        return any(other.read()[1] for other in others)

    def start(self, contents: str | None, totals: Iterable[Total]) -> str | None:
        """Begin again with these totals. Return `contents`, unless they were made of other rows."""
        began, earlier = self.read()
        contents = None if earlier and began != [contents] else contents
        lines = [json.dumps(contents), *(total.model_dump_json() for total in totals)]
        with self._writing():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            (draft := self._file.with_suffix(".new")).write_text("\n".join([*lines, ""]))
            draft.replace(self._file)
        return contents

    def add(self, total: Total) -> None:
        with self._writing(), self._file.open("a") as lines:
            print(total.model_dump_json(), file=lines)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot write {self._file}: {error.strerror}.") from None


def recalled(total: Total, name: str, size: int) -> Floats:
    if (total.name, len(total.values)) != (name, size):
        raise InputError(
            "The sums that the sites kept from an earlier attempt are not those of this stage.\n"
            "  Delete .dpops/sums at every site. They then pay for the stage again."
        )
    return total.values


def forget_all(project: Project) -> None:
    shutil.rmtree(_folder(project), ignore_errors=True)


def _folder(project: Project) -> Path:
    return project.place(".dpops/sums") / project.name

"""Records opt-outs: people whose rows no later charge may read."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dpops.data import pseudonyms
from dpops.data.ids import canonical_ids, ids_in
from dpops.data.person_filter import context_of
from dpops.errors import InputError
from dpops.ledger import people
from dpops.ledger.tables import OptOutRow
from dpops.project import lock
from dpops.project.project import Project
from dpops.sources.sites import NO_ROWS


def opt_out(project: Project, ids: Sequence[str], files: Sequence[Path] = ()) -> tuple[int, str]:
    """Record the ids, and return their number and the key's place. The data is not read."""
    data, scheme = project.settings.data, project.settings.ids
    if project.settings.coordinates:
        raise InputError(NO_ROWS)
    if not data.person or not scheme:
        raise InputError("This project's rows have no ids. Delete the person's row from the files.")
    if any(os.path.isfile(one) or re.search(r"[,;\n]|\d\s+\d", one.strip()) for one in ids):
        raise InputError(
            "An argument looks like a file or a list, and not like one id. Give each id apart,\n"
            "  and --file before a file. An id that does hold such marks must come in a file."
        )
    named = [*ids, *(one for file in files for one in ids_in(file, data, data.person))]
    if not named:
        raise InputError("Give at least one id, or a --file that has one.")
    found = canonical_ids(named, "The list")
    listed = [one.lower for one in found]
    forms = {*listed, *(one.from_bytes for one in found)}
    with lock.open_ledger(project).write() as session:
        budget = lock.load_budget(session, project)
        key = people.key(session, create=True)
        hashed = pseudonyms.of_ids(forms, key, context_of(budget, scheme))
        budget.opt_outs.append(OptOutRow(ids=scheme, people=pseudonyms.packed(hashed)))
        return len(set(listed)), session.info[people.KEY].place

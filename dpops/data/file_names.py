"""Refusing files that are named after the people in them.

The names and times of files are outside the promise: the ledger keeps hashes of them, which
anyone who can guess a name can test.
"""

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote

from dpops.data.table import Table
from dpops.errors import InputError

# A file of more people is not named after one of them, whatever ids it holds.
_FEW_PEOPLE = 10
# An id of fewer characters, such as 1 or 2024, can be in an ordinary name by chance.
_TELLING_LENGTH = 5
# An id as long as this is found in a name whatever its punctuation, as a UUID is without dashes.
_UNMISTAKABLE_LENGTH = 12


def refuse_named_after_people(table: Table) -> None:
    """Raise if a file's name, or that of its own folder, holds the id of a person in it."""
    paths = {i: Path(os.path.abspath(s.file)) for i, s in enumerate(table.layouts) if not s.view}
    if not table.person or not paths:
        return
    folder = Path(os.path.commonpath([path.parent for path in paths.values()]))
    # An estimate comes first, so that no large file has its people listed.
    small = table.rows(
        f"""SELECT file, list(DISTINCT lower(id)) AS ids FROM cells WHERE file IN (
                SELECT file FROM cells GROUP BY file
                HAVING approx_count_distinct(lower(id)) <= {10 * _FEW_PEOPLE})
            GROUP BY file HAVING len(ids) <= {_FEW_PEOPLE}"""
    )
    alone, telling = [], False
    for file, ids in small:
        name = unquote(str(paths[file].relative_to(folder)))
        named = [one for one in ids if _bears(name, one)]
        telling |= any(len(one) >= _TELLING_LENGTH for one in named)
        if len(ids) == 1:
            alone.append(bool(named))
    # Short ids count only as a pattern: most of the files that hold one person bear that id.
    if telling or sum(alone) > max(1, len(alone) / 2):
        raise InputError(
            f"Files in {folder} are named after the ids of the people in them.\n"
            "  The names and the number of files are not private, so they would show who is in "
            "the data.\n  Put many people's rows together in files with ordinary names."
        )


def _bears(name: str, person: str) -> bool:
    bare_name, bare_id = (re.sub(r"[\W_]", "", text.lower()) for text in (name, person))
    if len(bare_id) >= _UNMISTAKABLE_LENGTH and bare_id in bare_name:
        return True
    return bool(bare_id) and _words(person) in _words(name)


def _words(text: str) -> str:
    """The runs of letters and of digits, set apart by spaces, with no leading zeros."""
    runs = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", text).lower())
    return f" {' '.join(run.lstrip('0') or '0' for run in runs)} "

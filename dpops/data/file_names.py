"""Refuses files that are named after the people in them.

The privacy guarantee does not cover the names and modification times of files. The ledger keeps
hashes of them, so anyone who can guess a name can confirm it.
"""

import os
import re
import unicodedata
from pathlib import PurePath
from urllib.parse import unquote

from dpops.data.table import Table
from dpops.errors import InputError

# A file with more people than this is assumed not to be named after one of them.
_FEW_PEOPLE = 10
# An id of fewer characters, such as 1 or 2024, can be in an ordinary name by chance.
_MIN_ID_LENGTH = 5
# An id this long is matched anywhere in a name, without punctuation (a UUID without its dashes).
_LONG_ID_LENGTH = 12


def refuse_named_after_people(table: Table) -> None:
    """Raise if a file's name, or that of its own folder, holds the id of a person in it."""
    paths = {i: s.full_path for i, s in enumerate(table.layouts) if not s.view}
    if not table.person or not paths:
        return
    folder = PurePath(os.path.commonpath([path.parent for path in paths.values()]))
    # Filter by an approximate count first, to avoid listing the ids of large files.
    small = table.rows(
        f"""SELECT file, list(DISTINCT lower(id)) AS ids FROM cells WHERE file IN (
                SELECT file FROM cells GROUP BY file
                HAVING approx_count_distinct(lower(id)) <= {10 * _FEW_PEOPLE})
            GROUP BY file HAVING len(ids) <= {_FEW_PEOPLE}"""
    )
    one_person_files, conclusive = [], False
    for file, ids in small:
        name = unquote(str(paths[file].relative_to(folder)))
        named = [one for one in ids if _contains_id(name, one)]
        conclusive |= any(len(one) >= _MIN_ID_LENGTH for one in named)
        if len(ids) == 1:
            one_person_files.append(bool(named))
    # Short ids count only if most of the one-person files are named after their person.
    if conclusive or sum(one_person_files) > max(1, len(one_person_files) / 2):
        raise InputError(
            f"Files in {folder} are named after the ids of the people in them.\n"
            "  The names and the number of files are not private, so they would show who is in "
            "the data.\n  Put many people's rows together in files with ordinary names."
        )


def _contains_id(name: str, person: str) -> bool:
    """Whether a file name contains a person's id, ignoring case and punctuation."""
    bare_name, bare_id = (re.sub(r"[\W_]", "", text.lower()) for text in (name, person))
    if len(bare_id) >= _LONG_ID_LENGTH and bare_id in bare_name:
        return True
    return bool(bare_id) and _words(person) in _words(name)


def _words(text: str) -> str:
    """Return the text's runs of letters and of digits, space-separated, without leading zeros."""
    runs = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", text).lower())
    return f" {' '.join(run.lstrip('0') or '0' for run in runs)} "

"""Guesses a date column's format, and drafts features from dates. A cycle never guesses."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, combinations

import numpy as np

from dpops.data.dates import read_dates
from dpops.data.operations import NumpyOperations, encoded_text
from dpops.project.date_formats import ISO, UNDECIDED
from dpops.project.expression_syntax import quoted
from dpops.project.section import casefolded
from dpops.scaffold.template import Guess

# The first group in which any format fits gives the answer. Two that fit are left to the user.
_FORMATS = (
    [ISO],
    ["%d/%m/%Y", "%m/%d/%Y"],
    ["%d/%m/%y", "%m/%d/%y"],
    *([one] for one in ("%y/%m/%d", "%d/%b/%Y", "%d/%b/%y", "%b %d, %Y", "%Y%m%d", "%Y-%m")),
    *([one] for one in ("%d%b%Y", "%b %Y")),
)
# If no format fits all of a column's distinct cells, one that fits this share of them is drafted.
_MOST = 0.9
_BIRTH = re.compile(r"birth|born|\bdob\b", re.IGNORECASE)
# The days between every two columns are drafted, for this many of them.
_MOST_PAIRED = 5
_LONGEST_PART = 100


def date_format(cells: Collection[str]) -> str | None:
    """The format in which a column's cells are dates. The checks then name any that is not."""
    text, ops = encoded_text(ordered := sorted(cells)), NumpyOperations(len(cells))
    with np.errstate(all="ignore"):
        fits = {form: ~np.isnan(read_dates(ops, text, form)) for form in chain(*_FORMATS)}
    most = max(*(fit.sum() for fit in fits.values()), _MOST * len(cells), 1)
    for group in _FORMATS:
        if fitting := [form for form in group if fits[form].sum() == most]:
            example = ordered[fits[fitting[0]].argmax()]
            separator = next(iter(re.findall("[-/. ]", example)), "/")
            return UNDECIDED.join(form.replace("/", separator) for form in fitting)
    return None


def date_features(formats: Mapping[str, str], columns: Collection[str]) -> Iterator[Guess]:
    """Draft features from date columns, under names that none of `columns` has."""
    taken = set(map(casefolded, columns))
    for guess in _features(formats):
        while casefolded(guess.name) in taken:
            guess = guess._replace(name=f"{guess.name}_")
        taken.add(casefolded(guess.name))
        yield guess


def _features(formats: Mapping[str, str]) -> Iterator[Guess]:
    for first, second in combinations(list(formats)[:_MOST_PAIRED], 2):
        name = f"days_from_{first[:_LONGEST_PART]}_to_{second[:_LONGEST_PART]}"
        yield Guess(name, "number", expr=f"date_diff('day', {quoted(first)}, {quoted(second)})")
    for column, written in formats.items():
        name, sql = column[:_LONGEST_PART], quoted(column)
        if _BIRTH.search(column.replace("_", " ")):
            yield Guess(f"{name}_year", "number", expr=f"year({sql})")
            continue
        if "%d" in written:
            yield Guess(f"{name}_weekday", "category", expr=f"dayofweek({sql})", values=range(7))
        yield Guess(f"{name}_month", "category", expr=f"month({sql})", values=range(1, 13))

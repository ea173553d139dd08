"""Gives each part of an expression a type, from the project file alone and never from the data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from dpops.project.expression_syntax import Term, parse
from dpops.project.section import casefolded, suggestion

# A truth is the number 0 or 1. "any" is for a column that is only tested for being missing.
Type = Literal["number", "text", "date", "truth", "any"]

DATE_PARTS = (
    *("year", "quarter", "month", "day", "dayofyear", "dayofweek", "isodow"),
    *("hour", "minute", "second"),
)
DATE_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_OF_A_NUMBER = ("abs", "ceil", "exp", "floor", "ln", "round", "sqrt")
_CHOICES = ("coalesce", "greatest", "least", "nullif")
FUNCTIONS = (*_OF_A_NUMBER, *_CHOICES, "substr", "date_diff", "date_part", *DATE_PARTS)
_ALIASES = {"substring": "substr", "datediff": "date_diff", "dow": "dayofweek", "doy": "dayofyear"}
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "remainder", "negate")
_ORDERINGS = ("less", "at_most", "greater", "at_least", "between")
_WORDS = {"number": "a number", "truth": "true or false", "text": "text", "date": "a date"}
# Numbers are compared in 32 bits, which hold every whole number up to this one.
_EXACT = 2**24
_MAX_POSITION = 500


class Node(NamedTuple):
    """An expression with its type. `value` is a column's name, a constant or a fixed argument."""

    operation: str
    type: Type
    parts: tuple["Node", ...] = ()
    value: str | float | tuple[int, ...] = ""

    def columns(self) -> Iterator["Node"]:
        return self.find("column")

    def find(self, operation: str) -> Iterator["Node"]:
        if self.operation == operation:
            yield self
        for part in self.parts:
            yield from part.find(operation)


def compile_expression(sql: str, declared: Mapping[str, Type], wanted: Type) -> Node:
    """Parse an expression and check its types.

    Args:
        declared: The type of each column that the project file gives one, by its folded name.
        wanted: The type of the result. "text" admits numbers too, which a category rounds down.

    Raises:
        ValueError: The expression is not in the language, or its types do not agree.
    """
    typing, term = _Typing(declared), parse(sql)
    found = typing.own_type(term)
    if wanted == "number" and found == "text" and term.kind != "column":
        raise ValueError('gives text, so it needs kind = "category" or a list of values')
    if found == "date" and term.kind != "column":
        raise ValueError("gives a date. Take a part of it, or its date_diff from another")
    node = typing.node(term, found if wanted == "text" and found in ("number", "truth") else wanted)
    if next(node.columns(), None) is None:
        raise ValueError("reads no column")
    return node


class _Typing:
    def __init__(self, declared: Mapping[str, Type]) -> None:
        self._declared = declared

    def own_type(self, term: Term) -> Type | None:
        """The type that a term has whatever its context, if it has one."""
        if term.kind == "column":
            return self._declared.get(casefolded(term.text))
        if term.kind in ("null", "number", "text", "date"):
            return None if term.kind == "null" else term.kind  # type: ignore[return-value]
        if term.kind in ("case", "case_of"):
            return self._shared_type(_branches(term)[1])
        if term.kind != "call":
            return "number" if term.kind in _ARITHMETIC else "truth"
        if (name := _function(term)) in _CHOICES:
            return self._shared_type(term.parts)
        return "text" if name == "substr" else "number"

    def _shared_type(self, terms: Sequence[Term]) -> Type | None:
        """The type in which terms are compared or chosen among. A column yields to the others."""
        types = [(self.own_type(term), term.kind == "column") for term in terms]
        if any(found == "date" for found, _ in types):
            return "date"
        order: tuple[Type, ...] = ("number", "truth", "text")
        return next((t for column in (False, True) for t in order if (t, column) in types), None)

    def node(self, term: Term, wanted: Type) -> Node:
        found = self.own_type(term)
        if term.kind == "column":
            return _column(term.text, found, wanted)
        if term.kind == "null":
            return Node("constant", wanted, value="" if wanted == "text" else math.nan)
        if wanted == "date" and term.kind in ("text", "date"):
            return Node("constant", "date", value=_seconds(term.text))
        if term.kind in ("case", "case_of") or (
            term.kind == "call" and _function(term) in _CHOICES
        ):
            return self._choice(term, (found or "text") if wanted == "any" else wanted)
        assert found
        if wanted not in (found, "any") and {found, wanted} != {"number", "truth"}:
            raise ValueError(f"has {_WORDS[found]} where {_WORDS[wanted]} is needed")
        return self._call(term) if term.kind == "call" else self._operator(term, found)

    def _nodes(self, terms: Sequence[Term], wanted: Type) -> tuple[Node, ...]:
        return tuple(self.node(term, wanted) for term in terms)

    def _operator(self, term: Term, result: Type) -> Node:
        kind, parts = term.kind, term.parts
        if kind in ("number", "true", "false"):
            if not math.isfinite(value := float(term.text or kind == "true")):
                raise ValueError(f"has {term.text}, which is too large")
            return Node("constant", result, value=value)
        if kind in ("text", "date"):
            return Node("constant", result, value=term.text)
        if kind in ("and", "or", "not", "is_null"):
            return Node(kind, "truth", self._nodes(parts, "any" if kind == "is_null" else "truth"))
        if kind == "subtract" and self._shared_type(parts) == "date":
            return Node("date_diff", "number", self._nodes(parts[::-1], "date"), "day")
        if (
            kind in ("divide", "remainder")
            and parts[1].kind == "number"
            and not float(parts[1].text)
        ):
            raise ValueError("divides by zero")
        if kind in ("equal", *_ORDERINGS) and any(part.kind == "null" for part in parts):
            raise ValueError(
                "compares with null, which is never true. Write is null or is not null"
            )
        if kind in _ARITHMETIC:
            return Node(kind, "number", self._nodes(parts, "number"))
        shared = self._shared_type(parts) or "text"
        if shared == "text" and kind in _ORDERINGS:
            if any(self.own_type(part) == "text" and part.kind != "column" for part in parts):
                raise ValueError(
                    "orders text. Write a number without quotes, and give a date column's format "
                    "under [data.dates]"
                )
            shared = "number"
        for part in parts if kind in ("equal", "in") else ():
            if part.kind == "number" and float(part.text) > _EXACT:
                raise ValueError(
                    f"matches {part.text}, which has too many digits. Put it in quotes"
                )
        return Node(kind, "truth", self._nodes(parts, shared))

    def _choice(self, term: Term, result: Type) -> Node:
        if term.kind == "call":
            name = _function(term)
            _check_count(term, 2, 2 if name == "nullif" else 100)
            if result == "text" and name in ("least", "greatest"):
                raise ValueError(f"orders text with {name}")
            return Node(name, result, self._nodes(term.parts, result))
        tests, results = _branches(term)
        return Node("case", result, self._nodes(tests, "truth") + self._nodes(results, result))

    def _call(self, term: Term) -> Node:
        name, parts = _function(term), term.parts
        if name == "substr":
            _check_count(term, 2, 3)
            span = tuple(_whole_number(part, 1, _MAX_POSITION) for part in parts[1:])
            return Node(name, "text", self._nodes(parts[:1], "text"), span)
        if name in ("date_diff", "date_part"):
            units, count = (DATE_UNITS, 3) if name == "date_diff" else (DATE_PARTS, 2)
            example = "'day', start, end" if name == "date_diff" else "'month', start"
            _check_count(term, count, count, f", as in {name}({example})")
            unit = parts[0].text.lower().removesuffix("s")
            if parts[0].kind != "text" or (unit := _ALIASES.get(unit, unit)) not in units:
                raise ValueError(f"needs {name} to begin with one of {', '.join(map(repr, units))}")
            return Node(name, "number", self._nodes(parts[1:], "date"), unit)
        _check_count(term, 1, 1)
        if name in DATE_PARTS:
            return Node("date_part", "number", self._nodes(parts, "date"), name)
        return Node(name, "number", self._nodes(parts, "number"))


def _column(name: str, declared: Type | None, wanted: Type) -> Node:
    if wanted == "date" and declared != "date":
        raise ValueError(f'reads "{name}" as a date, so [data.dates] must give its format')
    if declared == "date" and wanted in ("number", "truth"):
        raise ValueError(f'reads the date "{name}" as a number. Take a part of it, or a date_diff')
    if (declared, wanted) == ("number", "text"):
        raise ValueError(f'reads "{name}" as text, but [features] makes it a number')
    return Node("column", wanted, value=name)


def _function(call: Term) -> str:
    if (name := _ALIASES.get(call.text.lower(), call.text.lower())) not in FUNCTIONS:
        raise ValueError(
            f'calls "{call.text}"{suggestion(name, list(FUNCTIONS))}. Only these functions of one '
            f"row are allowed: {', '.join(FUNCTIONS)}"
        )
    return name


def _branches(case: Term) -> tuple[Sequence[Term], Sequence[Term]]:
    """Return the tests of a `case`, and its results. The last result is that of its `else`."""
    parts = case.parts[case.kind == "case_of" :]
    parts += (Term("null"),) * (len(parts) % 2 == 0)
    tests = parts[:-1:2]
    if case.kind == "case_of":
        if any(part.kind == "case_of" for part in _within(case.parts[0])):
            raise ValueError("has a case of a case. Write case when ... for the outer one")
        tests = tuple(Term("equal", (case.parts[0], value)) for value in tests)
    return tests, (*parts[1::2], parts[-1])


def _within(term: Term) -> Iterator[Term]:
    yield term
    for part in term.parts:
        yield from _within(part)


def _check_count(call: Term, fewest: int, most: int, example: str = "") -> None:
    if not fewest <= len(call.parts) <= most:
        count = f"{fewest}" if fewest == most else f"{fewest} to {most}"
        raise ValueError(
            f"calls {call.text} with {len(call.parts)} arguments, not {count}{example}"
        )


def _whole_number(term: Term, low: int, high: int) -> int:
    if term.kind != "number" or not term.text.isdigit() or not low <= int(term.text) <= high:
        raise ValueError(f"needs whole numbers from {low} to {high} for substr's start and length")
    return int(term.text)


def _seconds(text: str) -> float:
    try:
        return (datetime.fromisoformat(text) - datetime(1970, 1, 1)).total_seconds()
    except (ValueError, TypeError):
        raise ValueError(f"has '{text}' where a date like '2025-01-31' is needed") from None

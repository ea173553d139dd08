"""Parses the SQL of `expr` and `where`.

The grammar is the whole language. It has no way to name a table, another row, a file or the clock,
so the value of an expression depends on one row alone.
"""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

MAX_LENGTH, MAX_DEPTH = 2_000, 50

_GRAMMAR = r"""
?start: conjunction | start "or"i conjunction -> or
?conjunction: negation | conjunction "and"i negation -> and
?negation: test | "not"i negation -> not
?test: sum
    | sum ("=" | "==") sum -> equal
    | sum ("<>" | "!=") sum -> not_equal
    | sum "<" sum -> less
    | sum "<=" sum -> at_most
    | sum ">" sum -> greater
    | sum ">=" sum -> at_least
    | sum "is"i "null"i -> is_null
    | sum "is"i "not"i "null"i -> not_is_null
    | sum "in"i "(" _list ")" -> in
    | sum "not"i "in"i "(" _list ")" -> not_in
    | sum "between"i sum "and"i sum -> between
    | sum "not"i "between"i sum "and"i sum -> not_between
?sum: product | sum "+" product -> add | sum "-" product -> subtract
?product: signed
    | product "*" signed -> multiply
    | product "/" signed -> divide
    | product "%" signed -> remainder
?signed: atom | "-" signed -> negate | "+" signed
?atom: "(" start ")"
    | NUMBER -> number
    | STRING -> text
    | NAME STRING -> typed_text
    | "null"i -> null
    | "true"i -> true
    | "false"i -> false
    | (NAME | QUOTED_NAME) -> column
    | NAME "(" _list? ")" -> call
    | NAME "(" NAME "from"i start ")" -> extract
    | "case"i _when+ _else? "end"i -> case
    | "case"i start _when+ _else? "end"i -> case_of
_when: "when"i start "then"i start
_else: "else"i start
_list: start ("," start)*

NAME: /[^\W\d]\w*/i
QUOTED_NAME: /"([^"]|"")+"/
STRING: /'([^']|'')*'/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
%ignore /\s+|--[^\n]*/
"""
# SQL reads these without brackets, so they would otherwise pass for columns.
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


class Term(NamedTuple):
    """A parsed expression. `text` is a column's or function's name, or a literal's value."""

    kind: str
    parts: tuple["Term", ...] = ()
    text: str = ""


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


def parse(sql: str) -> Term:
    """Parse an expression, or raise `ValueError` with the place at which it leaves the language."""
    from lark import UnexpectedInput

    try:
        return _term(_parser().parse(sql), MAX_DEPTH)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = "at its end" if ended else f'at "{sql[error.pos_in_stream :][:20]}"'
        raise ValueError(
            f"cannot be read {place}. It must be an SQL expression over one row, with no subquery, "
            "aggregate, window, like, && or ||. Text goes in 'single quotes', and an unusual "
            'column name in "double quotes"'
        ) from None


def quoted(column: str) -> str:
    """Write a column's name as an expression must, with quotes only where it needs them."""
    with suppress(ValueError):
        if parse(column) == Term("column", text=column):
            return column
    return '"' + column.replace('"', '""') + '"'


def _term(tree: "Tree[Token]", depth: int) -> Term:
    if not depth:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    kind = str(tree.data)
    words = [str(child) for child in tree.children if isinstance(child, str)]
    parts = tuple(_term(child, depth - 1) for child in tree.children if not isinstance(child, str))
    if kind == "column" and words[0].lower() in _CLOCKS:
        raise ValueError(f"reads the clock with {words[0]}. Write a date, like '2025-01-31'")
    if kind == "typed_text" and words[0].lower() in ("date", "timestamp"):
        return Term("date", text=_unquoted(words[1]))
    if kind == "extract" and words[0].lower() == "extract":
        return Term("call", (Term("text", text=words[1]), *parts), "date_part")
    if kind in ("typed_text", "extract"):
        raise ValueError(f'cannot be read at "{words[0]}"')
    if kind.startswith("not_"):
        return Term("not", (Term(kind.removeprefix("not_"), parts),))
    return Term(kind, parts, _unquoted(words[0]) if words else "")


def _unquoted(word: str) -> str:
    quote = word[0]
    return word[1:-1].replace(2 * quote, quote) if quote in "'\"" else word

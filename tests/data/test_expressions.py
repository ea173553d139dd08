"""Expressions mean what they mean in SQL, and the same in training as in a SavedModel."""

import re

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpops.data.columns import Text
from dpops.data.encoding import Encoder
from dpops.data.features import Features
from dpops.data.in_memory import raw_columns
from dpops.data.operations import encoded_text
from dpops.learners.saved_model.backend import tf
from dpops.learners.saved_model.signatures import encoded
from dpops.project.expressions import DATE_PARTS, DATE_UNITS
from dpops.project.schema import Columns, Schema

NUMBERS = [
    *("a + b * 2 - 1", "-a / nullif(b, 0)", "a % nullif(b, 0)", "round(a)", "abs(a) + ceil(b)"),
    *("floor(a)", "sqrt(abs(a))", "ln(abs(a) + 1)", "exp(least(a, 3))", "greatest(a, b, 1)"),
    *("coalesce(a, b, 7)", "a < b", "a >= 1 and b <> 2", "a = 1 or not b > 0", "a is null"),
    *("a between -1 and b", "a not in (1, 2, null)", "t in ('ab', 'c')", "t is not null"),
    *("case when a > 0 then a when b > 0 then b end", "case t when 'ab' then 1 else 0 end"),
    *(
        "nullif(substr(t, 2, 1), '') = 'b'",
        "d > date '2000-02-29'",
        "d < e",
        "extract(year from e)",
    ),
    *(f"date_part('{part}', d)" for part in DATE_PARTS),
    *(f"date_diff('{unit}', d, e)" for unit in DATE_UNITS),
]
TEXTS = ["substr(t, 1, 2)", "coalesce(t, 'none')", "dayofweek(d)", "a / 2", "substr(u, 3)"]
ONLY_OURS = ["a / b", "ln(a)", "exp(a)", "e - d", "u + length", "year(f) * 100 + month(f)"]


def schema_of(numbers, texts=(), **keys):
    features = {"a": "number", "b": "number", "t": "category"}
    features |= {f"n{at}": {"expr": sql} for at, sql in enumerate(numbers)}
    features |= {f"t{at}": {"expr": sql, "kind": "category"} for at, sql in enumerate(texts)}
    dates = {"d": "%Y-%m-%d", "e": "%d/%m/%Y", "f": "%b %d, %y"}
    return Schema(features=features, dates=dates, label={"column": "y", "positive": "1"}, **keys)


@pytest.fixture(scope="module")
def rows():
    random, count = np.random.default_rng(0), 2000

    def blanked(values):
        return [None if random.random() < 0.1 else value for value in values.tolist()]

    seconds = random.integers(-3e9, 5e9, (2, count)).astype("datetime64[s]")
    found = {name: blanked(random.integers(-8, 9, count) / 2) for name in "ab"}
    found |= {"t": blanked(random.choice(["ab", "c", "abc", "bb"], count))}
    return found | {"d": blanked(seconds[0]), "e": blanked(seconds[1])}


@pytest.mark.parametrize("sql", NUMBERS)
def test_an_expression_agrees_with_duckdb(rows, sql):
    lists = ", ".join(f"unnest(${name}) AS {name}" for name in rows)
    query = f"SELECT coalesce(({sql})::DOUBLE, 'nan') FROM (SELECT {lists})"
    expected = [value for (value,) in duckdb.execute(query, rows).fetchall()]
    schema = schema_of([sql])
    found = Features(schema, raw_columns(rows, schema))["n0"]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("sql", ["a / b", "ln(b)", "sqrt(b - 1)", "exp(a * 999)", "a % b"])
def test_a_row_on_which_an_expression_fails_is_missing_and_gives_no_warning(sql):
    schema = schema_of([sql])
    columns = raw_columns({"a": [1, 0.01], "b": [0, 2], "t": ["", ""]}, schema)
    assert np.isnan(Features(schema, columns)["n0"]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("written", "cell", "iso"),
    [
        ("%d/%m/%Y", "5.1.2024", "2024-01-05"),
        ("%m/%d/%Y", "1/5/2024 1:30 PM", "2024-01-05T13:30"),
        ("%m/%d/%y", "1/5/69 12:05 am", "1969-01-05T00:05"),
        ("%d-%b-%y", "05-JAN-24", "2024-01-05"),
        ("%b %d, %Y", "January 5th, 2024", "2024-01-05"),
        ("%b %d, %Y", "Fri, Jan\xa05, 2024 at 9:38\u202fPM", "2024-01-05T21:38"),
        ("%m/%Y", "Feb 05 2024", None),
        ("%Y%m%d", "20240229", "2024-02-29"),
        ("%Y-%m", "2024-03", "2024-03-01"),
        ("%d/%m/%Y", "2024-01-05T08:00:01.5+02:00", "2024-01-05T06:00:01"),
        ("%Y-%m-%d", "2024-01-05 23:00-0330", "2024-01-06T02:30"),
        ("%Y-%m-%d", "2024-01-05 23:00:00+00", "2024-01-05T23:00"),
        ("%d/%m/%Y", "29/02/2023", None),
        ("%d/%m/%Y", "01/13/2024", None),
        ("%Y-%m-%d", "2024-01-05 25:00", None),
    ],
)
def test_dates_are_read_as_their_format_says(written, cell, iso):
    sql = f"date_diff('second', '{iso or '2024-01-01'}', d)"
    reading = Columns(features={"gap": {"expr": sql}}, dates={"d": written})
    found = Features(reading, {"d": encoded_text([cell])})["gap"]
    np.testing.assert_array_equal(found, [0 if iso else np.nan])


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("(select max(a) from cells)", "cannot be read"),
        ("a - avg(a)", 'calls "avg"'),
        ("sum(a) over ()", "cannot be read"),
        ("read_text('file')", 'calls "read_text"'),
        ("a + random()", 'calls "random"'),
        ("date_diff('day', d, current_date)", "reads the clock"),
        ("a; drop table cells", "cannot be read"),
        ("year(t)", "[data.dates] must give its format"),
        ("d + 1", "as a number"),
        ("a <> null", "Write is null"),
        ("a / 0.0", "divides by zero"),
        ("datediff(d, e)", "as in date_diff('day', start, end)"),
        ("1 + 1", "reads no column"),
        ("(-" * 60 + "a" + ")" * 60, "nested"),
    ],
)
def test_what_is_not_a_function_of_one_row_is_refused(sql, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        schema_of([sql]).derivation("n0")


@pytest.fixture(scope="module")
def served():
    encoder = Encoder(schema_of(NUMBERS + ONLY_OURS, TEXTS, missing=("?", "-1")), 1024)
    return encoder, tf.function(lambda raw: encoded(encoder, raw), autograph=False)


NUMBER = st.floats(width=32, allow_subnormal=False) | st.sampled_from([-1, 0, 1, 2, 0.5, 2.5])
TEXT = st.text(st.characters(max_codepoint=0x24F), max_size=5) | st.sampled_from(
    ["ab", " AB ", "?", "007", "1,5", "1,500", "-1", "1e3", "1e999", "yes", ".5", "9" * 40]
)
FORMS = ["%Y-%m-%d", "%d/%m/%Y %H:%M", "%b %d, %y", "%Y-%m-%dT%H:%M:%SZ", " %d.%m.%Y %I:%M %p"]
FORMS += ["%Y-%m-%d %H:%M+05:30", "%Y-%m-%d %H:%M-08", "%A, %b\xa0%d, %y at %H:%M"]
DATE = TEXT | st.builds(format, st.datetimes(), st.sampled_from(FORMS))
CELLS = {"a": NUMBER, "b": NUMBER, "length": NUMBER, "t": TEXT, "u": TEXT}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.fixed_dictionaries(CELLS | dict.fromkeys("def", DATE)), min_size=12, max_size=12)
)
def test_training_and_serving_compute_the_same_values(served, table):
    encoder, serve = served
    raw = {
        name: (np.float32 if CELLS.get(name) is NUMBER else encoded_text)([r[name] for r in table])
        for name in table[0]
    }
    numbers, slots = encoder.encode(raw, len(table))
    tensors = {
        name: tf.constant(of.values[of.codes] if isinstance(of, Text) else of)
        for name, of in raw.items()
    }
    served_numbers, served_slots = serve(tensors)
    # TensorFlow flushes numbers below 1e-38 to zero.
    np.testing.assert_allclose(served_numbers, numbers, rtol=1e-6, atol=1e-37)
    np.testing.assert_array_equal(served_slots, slots)

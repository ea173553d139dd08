"""A program written against a release keeps working, and the hashes in its ledger stay valid."""

import json
from pathlib import Path

import pytest

from tests.releases.identities import identities
from tests.releases.interface import breaks, broken, described


def test_the_functions_commands_and_project_file_of_every_release_remain():
    assert broken("core") == []


def test_the_hashes_and_names_that_ledgers_keep_do_not_move(tmp_path):
    now, files = identities(tmp_path), sorted(Path(__file__).parent.glob("*/identities.json"))
    assert files
    assert [text for f in files for text in breaks(now, json.loads(f.read_text()))] == []


def released(a, b=1, *, c=2): ...


@pytest.mark.parametrize(
    ("now", "is_a_break"),
    [
        (lambda a, b=1, *, c=2, d=3: ..., False),
        (lambda a, b=1, d=3, *, c=2: ..., False),
        (lambda a=0, b=1, *, c=2: ..., False),
        (lambda a, b, *, c=2: ..., True),
        (lambda renamed, b=1, *, c=2: ..., True),
        (lambda a, d=3, b=1, *, c=2: ..., True),
        (lambda a, b=5, *, c=2: ..., True),
        (lambda a, *, b=1, c=2: ..., True),
        (lambda a, b=1: ..., True),
        (lambda a, b=1, *, c=2, d: ..., True),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(now, is_a_break):
    assert bool(list(breaks(described(now), described(released)))) == is_a_break


def test_the_comparison_finds_a_name_that_is_gone():
    assert list(breaks({"kept": {}}, {"kept": {}, "lost": {}})) == ["/lost is gone"]

"""A change to a stored shape raises the schema revision, or an older controller would strip or misread it."""

from dataclasses import field, make_dataclass
from enum import StrEnum

import pytest

from fleethealth.store.schema import REVISION
from support.commands import PROJECT
from support.stored_shapes import describe, record_lines

FIX = "a stored shape has changed: raise the schema revision unless it is unreleased, and run `make stored-shapes`"


def test_the_stored_shapes_are_those_recorded_for_this_revision():
    record = PROJECT / f"tests/compatibility/stored_shapes/{REVISION}.txt"
    assert record.exists(), "run `make stored-shapes`"
    assert set(describe().splitlines()) == set(record.read_text().splitlines()), FIX


def shape(name="Inner", key="count", kind=int, default=0, values="up down", more=()):
    inner = make_dataclass(name, [("state", StrEnum(f"{name}State", values)), (key, kind, default), *more])
    return set(record_lines("outer", make_dataclass("Outer", [("inner", dict[str, list[inner | None]])])))


@pytest.mark.parametrize(
    "change",
    [
        {"key": "total"},
        {"kind": float},
        {"kind": int | None},
        {"default": 1},
        {"values": "up down gone"},
        {"more": [("notes", list[str], field(default_factory=list))]},
    ],
    ids=["renamed field", "type", "optional", "default", "enum value", "new field"],
)
def test_a_change_deep_in_a_record_is_noticed(change):
    assert shape(**change) != shape()


def test_renaming_a_class_changes_no_shape():
    assert shape(name="Other") == shape()

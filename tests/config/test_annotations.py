"""Annotations decide how config values are converted, and Python evaluates them lazily."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ga4sdk as ga4
from ga4sdk.config.signatures import flatten_union, get_named_parameters, get_setting_annotation

if TYPE_CHECKING:
    from ga4sdk.functions import Expression

type Number = int | float
type Numbers = Number | Sequence[Number]


class TypedSession(ga4.Session):
    threshold: Expression | None = None

    def get_unique_id(self, event: ga4.EventRow) -> Expression:
        return event.user_pseudo_id


def test_alternatives_unwraps_nested_type_aliases():
    assert flatten_union(Numbers | None) == [int, float, Sequence[Number], type(None)]


def test_annotation_imported_under_type_checking_accepts_any_value():
    assert Any in flatten_union(get_setting_annotation(TypedSession, "threshold"))
    assert list(get_named_parameters(TypedSession.get_unique_id)) == ["self", "event"]


def test_signature_of_read_resolves_to_arrow_table():
    assert inspect.signature(ga4.Model.read).return_annotation.__name__ == "Table"

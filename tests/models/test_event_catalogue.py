"""The event catalogue, and the `create_<name>` methods that mirror it."""

import re
from pathlib import Path

import pytest

from ga4sdk.models.event_catalogue import CATALOGUE, ECOMMERCE_EVENTS, FORM_EVENTS, PARAMETERS
from ga4sdk.models.event_factory import CatalogueMethods

REFERENCE_PATH = Path(__file__).parents[3] / "shared/ga4-export.md"


class NameFactory(CatalogueMethods[str]):
    def create(self, name):
        return name


@pytest.fixture
def reference_rows():
    """Return the first two cells of each row in the reference's event tables."""
    if not REFERENCE_PATH.exists():
        pytest.skip("The export reference is not available.")
    section = REFERENCE_PATH.read_text().split("## Events and their parameters")[1].split("## Click ids")[0]
    return re.findall(r"^\| ([a-z].*?) \| (.*) \|$", section, re.MULTILINE)


def parse_event_names(cell):
    first, *others = re.findall(r"\w+", cell)
    stem = "dynamic_link" if first.startswith("dynamic_link") else first.rpartition("_")[0]
    return [first, *(stem + name if name.startswith("_") else name for name in others)]


def test_catalogue_events_match_reference(reference_rows):
    assert set(CATALOGUE) == {name for cell, _ in reference_rows for name in parse_event_names(cell)}


def test_event_parameters_match_reference(reference_rows):
    for cell, text in reference_rows:
        events = [CATALOGUE[name] for name in parse_event_names(cell)]
        actual = {name for event in events for name in event.parameters}
        if any(event.has_items for event in events):
            actual.add("items")
        words = set(re.findall(r"\w+", text.replace("CV", "currency value")))
        assert actual == {word for word in words if word in {*PARAMETERS, "items"} or re.search(r"_[a-z]", word)}, cell


def test_parameter_types_match_reference(reference_rows):
    for name, type_code in re.findall(r"(\w+)\*?:([nb])", " ".join(text for _, text in reference_rows)):
        assert PARAMETERS[name].type in {"n": (int, float), "b": (bool,)}[type_code], name


def test_event_parameters_are_defined_and_unique():
    for event in CATALOGUE.values():
        assert sorted(event.parameters) == sorted(set(event.parameters) & set(PARAMETERS)), event.name


def test_monetary_parameters_are_floats():
    assert {PARAMETERS[name].type for name in ("value", "price", "shipping", "tax")} == {float}


def test_ecommerce_events_have_items():
    assert sum(CATALOGUE[name].has_items for name in set(ECOMMERCE_EVENTS)) == 12


def test_form_events_have_form_id():
    assert set(FORM_EVENTS) == {name for name, event in CATALOGUE.items() if "form_id" in event.parameters}


def test_every_event_has_documented_create_method():
    methods = {name: getattr(NameFactory(), name) for name in vars(CatalogueMethods) if name.startswith("create_")}
    assert {name: (method(), method.__doc__) for name, method in methods.items()} == {
        f"create_{name}": (name, f"Return the `{name}` model. {event.description}") for name, event in CATALOGUE.items()
    }

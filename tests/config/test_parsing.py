"""Nesting depth, backslashes in paths, and annotations that are aliases or strings."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event

CONDITION = '{ column = "page_path", equals = "/" }'


@pytest.mark.parametrize("depth", [101, 200, 5000])
@pytest.mark.parametrize(("prefix", "suffix"), [("{ not = ", " }"), ("{ any = [", "] }"), ("[", "]")])
def test_deep_nesting_raises_error_with_limit(config, prefix, suffix, depth):
    with pytest.raises(ga4.DefinitionError, match="limit of 100 levels"):
        config.load_config(f"[tables.events]\nadd_filter = {prefix * depth}{CONDITION}{suffix * depth}")


@pytest.mark.parametrize(
    ("prefix", "suffix", "depth"),
    [("{ not = ", " }", 96), ("{ all = [", "] }", 97), ("{ cases = [{ then = true, when = ", " }] }", 48)],
)
def test_nesting_within_limit_publishes(config, prefix, suffix, depth):
    text = f'[tables.events]\npreset = "minimal"\nadd_filter = {prefix * depth}{CONDITION}{suffix * depth}'
    rows = config.publish_table(text, "events", event(page="/"), event("scroll", page="/other"))
    assert [row["event_name"] for row in rows] == ["page_view"]


@pytest.mark.parametrize(
    "text",
    [
        r'export.path = "data\exports"',
        r'export.path = "data\raw\new"',
        r'export.path = "C:\Users\me"',
        'export.path = "export"\n' r'warehouse.path = "data\tables.duckdb"',
        'export.path = "export"\n' r'tables.events.add_enrichment = { source = "data\teams", on = "a", columns = "b" }',
    ],
)
def test_backslash_escape_in_path_raises_error(config, text):
    with pytest.raises(ga4.DefinitionError, match="'single quotes'"):
        config.load_config(f"{text}\ntables.sessions = {{}}", export="")


def test_storage_version_is_read_from_config(config):
    assert (
        config.load_config('[warehouse]\nstorage_version = "1.5"\n[tables.sessions]').warehouse.storage_version
        == "v1.5.0"
    )


MODULE = """
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import ga4sdk as ga4

if TYPE_CHECKING:
    from decimal import Decimal

type Location = Path | None
type QuotedLocation = "Path"
type OneOrMany[T] = T | Sequence[T]


class Custom(ga4.Event):
    def add_value(self, value: {annotation}):
        self._value = value
"""


def load_value(config, annotation, value):
    (config.folder / "shop.py").write_text(MODULE.format(annotation=annotation))
    return config.load_config(f'[tables.custom]\nclass = "shop:Custom"\nadd_value = [{value}]').members()[0]._value


@pytest.mark.parametrize(
    "annotation",
    ["Location", "'Path'", "'Location'", "QuotedLocation", "OneOrMany[Path]", "Annotated[Path, 1]"],
)
def test_indirect_path_annotation_resolves_location(config, annotation):
    assert load_value(config, annotation, '"rates"') == str(config.folder / "rates")


@pytest.mark.parametrize("annotation", ["OneOrMany[Path]", "list['Path']"])
def test_indirect_element_annotation_resolves_location(config, annotation):
    assert load_value(config, annotation, '["rates"]') == [str(config.folder / "rates")]


@pytest.mark.parametrize("annotation", ["'int'", "OneOrMany[int]", "'Literal[1, 2]'"])
def test_indirect_annotation_rejects_wrong_type(config, annotation):
    with pytest.raises(ga4.DefinitionError, match="must be an integer"):
        load_value(config, annotation, "1.5")


@pytest.mark.parametrize("annotation", ["Decimal", "'Decimal'", "'any number'"])
def test_unresolved_annotation_accepts_any_value(config, annotation):
    assert load_value(config, annotation, "1.5") == 1.5

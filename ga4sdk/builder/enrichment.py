"""`Enrichment`, which joins an external table to rows or to their items, and the query that rewrites items."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import attrs
import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder import converters
from ga4sdk.builder.context import Context
from ga4sdk.errors import DefinitionError, UnknownNameError, suggest_name
from ga4sdk.export.columns import convert_type
from ga4sdk.external.table import Outside
from ga4sdk.sql.aggregates import ordered_array_agg
from ga4sdk.sql.functions import coalesce, field, get_struct_fields, lower, struct
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.inference import parse_declared_type, require_type
from ga4sdk.sql.lists import array_length, get_element_type
from ga4sdk.sql.relations import Query, Rows, explode, first_of_each, select
from ga4sdk.sql.types import TEXT, Expression, SqlType, render_bigquery_type

_ROW_KEY = ("date", "event_id")
_READ_ONLY_COLUMNS = ("date", "event_id", "session_id")
_ITEM_ROW_COLUMNS = ("item", "position")
"""The columns that exploding `items` adds. They hide any columns with the same names."""
_LOWER_CASE_COLUMN = re.compile(r"(?:(?:first|last|last_non_direct)_)?(?:source|medium)|(?:landing_)?page_host")
"""The built-in columns that are stored in lower case. As join keys, they match case-insensitively."""
_CASE_INSENSITIVE_REVISION = "an enrichment matches {names} in any letter case"
"""Stored in the ledger."""


def unpack_item_fields(item: Expression) -> dict[str, Expression]:
    """Return the fields of the struct `item`, by name."""
    return {name: field(item, name) for name in get_struct_fields(item)}


def rewrite_items(rows: Rows, join: Callable[[Rows], tuple[Rows, Mapping[str, Expression]]]) -> Query:
    """Select `rows` with fields added to, or replaced in, each element of `items`.

    Args:
        rows: Rows with the columns `date`, `event_id` and `items`.
        join: Receives one row per item, with `item`, `position` and the row's other columns. It returns a FROM
            element that does not multiply those rows, and the new fields by name.
    """
    if any(getattr(column, "kind", None) == "ordered_list" for column in rows.c["items"].base_columns):
        rows = sa.select(rows).cte()  # `rows` is read twice, so each earlier rewrite would double the SQL.
    row_columns = (column for column in rows.c if column.name not in _ITEM_ROW_COLUMNS)
    item_rows = explode(sa.select(*row_columns).where(array_length(rows.c["items"]) > 0), "items", "item")
    joined, new_fields = join(item_rows)
    new_item = struct(**(unpack_item_fields(item_rows.c.item) | dict(new_fields))).label("item")
    new_items = sa.select(*(item_rows.c[name] for name in _ROW_KEY), item_rows.c.position, new_item).select_from(joined)
    # If deduplication is skipped, the copies of one event must not concatenate their items.
    unique_items = first_of_each(new_items.subquery(), [*_ROW_KEY, "position"]).subquery()
    key = [unique_items.c[name] for name in _ROW_KEY]
    item_array = ordered_array_agg(unique_items.c.item, unique_items.c.position).label("items")
    arrays = sa.select(*key, item_array).group_by(*key).subquery()
    is_same_row = sa.and_(*(rows.c[name] == arrays.c[name] for name in _ROW_KEY))
    return select({**dict(rows.c.items()), "items": arrays.c["items"]}).select_from(rows.outerjoin(arrays, is_same_row))


@attrs.frozen
class Enrichment:
    """The normalized arguments of `add_enrichment`.

    Attributes:
        location: The name or path of the external table.
        on: The external table's key columns, by the name of the model's column that each is compared with.
        columns: The types of the external columns to add. None stands for an existing column's type, or else text.
        on_items: Whether the join applies to each item instead of each row.
        dedupe_order: The columns that choose among the rows of one key, or None if different rows fail the run.
    """

    location: str
    on: Mapping[str, str]
    columns: Mapping[str, SqlType | None]
    on_items: bool
    dedupe_order: tuple[str, ...] | None

    @classmethod
    def from_arguments(cls, source: Any, on: Any, columns: Any, level: str, dedupe: bool | str | Sequence[str]) -> Self:
        try:
            location = source.location if isinstance(source, Outside) else os.fspath(source)
            keys = dict(on) if isinstance(on, Mapping) else {name: name for name in converters.to_name_tuple(on)}
            types = _parse_column_types(columns, source.columns if isinstance(source, Outside) else {})
            if not keys or not types:
                raise ValueError("`on` and `columns` must each name at least one column.")
            on_items = converters.one_of("row", "item")(level) == "item"
            return cls(location, keys, types, on_items, _parse_dedupe_order(dedupe, types))
        except (ValueError, TypeError) as error:
            raise DefinitionError(f"The enrichment from {source!r} is invalid. {error}") from None

    @property
    def fingerprint_text(self) -> str:
        """The text that is hashed into the table's fingerprint. Its format must not change."""
        types = {name: type_ and render_bigquery_type(type_) for name, type_ in self.columns.items()}
        return repr((dict(self.on), types, self.on_items, self.dedupe_order))

    def build_query(self, rows: Rows, context: Context) -> tuple[Query, list[Assertion]]:
        """Return the enriched `rows` and, without `dedupe`, the assertion that the external key is unique."""
        columns = dict(rows.c.items())
        targets = _create_item_placeholders(rows) if self.on_items else columns
        row_columns = {name: column for name, column in columns.items() if name not in _ITEM_ROW_COLUMNS}
        table = self._declare_external_table(context.model_name, row_columns | targets, targets)
        if lower_case_keys := self._get_lower_case_keys(table.columns):
            context.add_revision(_CASE_INSENSITIVE_REVISION.format(names=" and ".join(lower_case_keys)))
        lookup = self._deduplicate_rows(self._read_keyed_rows(context, table))
        assertions = [self._create_key_assertion(table)] if self.dedupe_order is None else []
        if self.on_items:
            query = rewrite_items(
                rows, lambda items: self._join_lookup(items, lookup, unpack_item_fields(items.c.item))
            )
            return query, assertions
        joined, new_columns = self._join_lookup(rows, lookup, columns)
        description = f"From the outside table {self.location}."
        context.describe({name: description for name in new_columns if name not in columns})
        return select(columns | new_columns).select_from(joined), assertions

    def _declare_external_table(
        self, model_name: str, key_candidates: Mapping[str, Expression], targets: Mapping[str, Expression]
    ) -> Outside:
        """Return the external table with its column types. `targets` are the columns or fields it may overwrite."""
        for name in self.on:
            if name not in key_candidates:
                suggestion = suggest_name(name, key_candidates)
                raise UnknownNameError(f"{model_name} has no column {name!r} to join {self.location} on. {suggestion}")
        for name in map(normalize_identifier, self.columns):
            if name in _READ_ONLY_COLUMNS:
                raise DefinitionError(
                    f"An enrichment cannot overwrite {model_name}'s key column {name!r}. Remove it from `columns`."
                )
        target_types = {name: require_type(column, name) for name, column in targets.items()}
        value_types = {
            name: type_ or target_types.get(normalize_identifier(name), TEXT) for name, type_ in self.columns.items()
        }
        key_types = {external: require_type(key_candidates[name], name) for name, external in self.on.items()}
        return Outside(self.location, value_types | key_types)

    def _get_lower_case_keys(self, external_types: Mapping[str, SqlType]) -> list[str]:
        """Return the model's key columns that match case-insensitively."""
        return [
            name
            for name, external in self.on.items()
            if _LOWER_CASE_COLUMN.fullmatch(name) and external_types[external] is TEXT
        ]

    def _read_keyed_rows(self, context: Context, table: Outside) -> Rows:
        """Read the external `table`, with a lower-cased copy of each key that matches case-insensitively.

        The original is kept only if it is one of `columns` or an exact key, so that rows that differ only in the
        key's case are duplicates, not conflicts.
        """
        rows = context.read(table)
        lower_case_keys = self._get_lower_case_keys(table.columns)
        if not lower_case_keys:
            return rows
        exact_keys = [external for name, external in self.on.items() if name not in lower_case_keys]
        copies = {f"_lower_{name}": lower(rows.c[self.on[name]]) for name in lower_case_keys}
        return select({name: rows.c[name] for name in (*self.columns, *exact_keys)} | copies).subquery()

    def _get_key_names(self, keyed_rows: Rows) -> dict[str, str]:
        """Map each key column of the model to the column of `_read_keyed_rows` that it is compared with."""
        return {
            name: f"_lower_{name}" if f"_lower_{name}" in keyed_rows.c else external
            for name, external in self.on.items()
        }

    def _deduplicate_rows(self, keyed_rows: Rows) -> Rows:
        order = [
            keyed_rows.c[name[1:]].desc() if name.startswith("-") else keyed_rows.c[name].asc().nulls_last()
            for name in self.dedupe_order or ()
        ]
        return first_of_each(keyed_rows, list(self._get_key_names(keyed_rows).values()), order).subquery()

    def _join_lookup(
        self, rows: Rows, lookup: Rows, targets: Mapping[str, Expression]
    ) -> tuple[Rows, dict[str, Expression]]:
        """Return the left join of `rows` and `lookup`, and the new or overwritten columns."""
        columns = dict(rows.c.items()) | dict(targets)
        conditions = (
            (columns[name] if key_name == self.on[name] else lower(columns[name])) == lookup.c[key_name]
            for name, key_name in self._get_key_names(lookup).items()
        )
        return rows.outerjoin(lookup, sa.and_(*conditions)), self._build_new_columns(lookup, targets)

    def _build_new_columns(self, lookup: Rows, targets: Mapping[str, Expression]) -> dict[str, Expression]:
        new_columns: dict[str, Expression] = {}
        for external in self.columns:
            name = normalize_identifier(external)
            if name in new_columns:
                raise DefinitionError(
                    f"Two columns of {self.location} would both be named {name!r}. Rename one in that table."
                )
            column: Expression = lookup.c[external]
            if name in targets:
                converted = convert_type(column, require_type(targets[name], name), require_type(column, name))
                column = coalesce(converted, targets[name])
            new_columns[name] = column
        return new_columns

    def _create_key_assertion(self, table: Outside) -> Assertion:
        def select_conflicts(rows: Rows, context: Context) -> Query:
            distinct_rows = sa.select(self._read_keyed_rows(context, table)).distinct().subquery()
            key_names = self._get_key_names(distinct_rows)
            key = [distinct_rows.c[name] for name in key_names.values()]
            labels = {external: distinct_rows.c[key_names[name]].label(external) for name, external in self.on.items()}
            counts = sa.select(*labels.values(), sa.func.count().label("different_rows")).group_by(*key)
            return counts.where(*(column.is_not(None) for column in key)).having(sa.func.count() > 1)

        description = f"{self.location} has one row for each key. Fix it, or pass dedupe=... to choose among the rows."
        return Assertion("enrichment_key", select_conflicts, description, blocking=True)


def _create_item_placeholders(rows: Rows) -> dict[str, Expression]:
    """Return a placeholder with the name and type of each field of the items in `rows`."""
    if not {*_ROW_KEY, "items"} <= set(rows.c.keys()):
        raise DefinitionError(
            "An enrichment with level='item' needs a table with the columns date, event_id and items."
        )
    return unpack_item_fields(sa.column("item", get_element_type(rows.c["items"])))


def _parse_column_types(columns: Any, declared_types: Mapping[str, SqlType]) -> dict[str, SqlType | None]:
    if isinstance(columns, Mapping):
        return {name: parse_declared_type(type_) for name, type_ in columns.items()}
    return {name: declared_types.get(name) for name in converters.to_name_tuple(columns)}


def _parse_dedupe_order(dedupe: bool | str | Sequence[str], columns: Collection[str]) -> tuple[str, ...] | None:
    if isinstance(dedupe, bool):
        return () if dedupe else None
    names = converters.to_name_tuple(dedupe)
    for name in names:
        if name.removeprefix("-") not in columns:
            raise ValueError(f"dedupe names {name!r}, which is not in `columns`. {suggest_name(name, columns)}")
    return names

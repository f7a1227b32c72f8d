"""Builds nested Arrow arrays from flat NumPy arrays.

Throughout, `where` is a Boolean mask, and the result is NULL where it is false.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ga4sdk.export.schema import EXPORT_SCHEMA
from ga4sdk.sql.arrow import to_arrow_schema
from ga4sdk.testing.sample.keyed_random import NumpyArray

ARROW_SCHEMA = to_arrow_schema(EXPORT_SCHEMA.fields)
_SLOT_BY_TYPE = {pa.string(): "string_value", pa.int64(): "int_value", pa.float64(): "double_value"}

type Columns = dict[str, pa.Array]
type Parameters = list[tuple[str, pa.Array]]
"""Pairs of a parameter's key and its value in each row. A key repeats if its values have several types."""


def to_array(values: NumpyArray, where: NumpyArray | None) -> pa.Array:
    return pa.array(values, mask=None if where is None else ~where)


def take_values(values: Sequence[Any] | pa.Array, indexes: NumpyArray, where: NumpyArray | None = None) -> pa.Array:
    """Return the element of `values` at each of `indexes`."""
    array = values if isinstance(values, pa.Array) else pa.array(values)
    return array.take(to_array(indexes, where))


def repeat_value(value: Any, where: NumpyArray) -> pa.Array:
    return take_values([value], np.zeros(len(where), np.int8), where)


def mask_array(array: pa.Array, where: NumpyArray) -> pa.Array:
    return take_values(array, np.arange(len(array)), where)


def concat_strings(*parts: str | NumpyArray | pa.Array) -> pa.Array:
    """Cast `parts` to strings and concatenate them row by row. The result is NULL where any part is NULL."""
    strings = [pa.scalar(part, pa.string()) if isinstance(part, str) else pc.cast(part, pa.string()) for part in parts]
    return pc.binary_join_element_wise(*strings, pa.scalar("", pa.string()))


def build_structs(struct_type: pa.DataType, fields: Mapping[str, Any], where: NumpyArray | None = None) -> pa.Array:
    """Build an array of `struct_type`. A field that is not in `fields` is NULL."""
    row_count = len(next(iter(fields.values())))
    children = [
        fields[field.name] if field.name in fields else pa.nulls(row_count, field.type) for field in struct_type
    ]
    null_mask = None if where is None else pa.array(~where)
    return pa.StructArray.from_arrays(children, fields=list(struct_type), mask=null_mask)


def build_lists(elements: pa.Array, row_indexes: NumpyArray, row_count: int) -> pa.Array:
    """Group `elements` into `row_count` lists. `row_indexes` has each element's row, in ascending order."""
    end_offsets = np.cumsum(np.bincount(row_indexes, minlength=row_count))
    return pa.ListArray.from_arrays(np.append(0, end_offsets).astype(np.int32), elements)


def get_column_type(column_name: str) -> pa.DataType:
    return ARROW_SCHEMA.field(column_name).type


def build_parameter_lists(parameters: Parameters, rng: np.random.Generator) -> pa.Array:
    """Build a column like `event_params`. Each row lists its non-NULL `parameters` in random order."""
    entry_type = get_column_type("event_params").value_type
    keys, arrays = zip(*parameters, strict=True)
    key_indexes, row_indexes = np.nonzero([array.is_valid().to_numpy(zero_copy_only=False) for array in arrays])
    order = np.argsort(row_indexes + rng.random(len(row_indexes)) / 2)
    key_indexes, row_indexes = key_indexes[order], row_indexes[order]
    values = build_structs(entry_type.field("value").type, _build_slots(arrays, key_indexes, row_indexes))
    entries = build_structs(entry_type, {"key": take_values(keys, key_indexes), "value": values})
    return build_lists(entries, row_indexes, len(arrays[0]))


def _build_slots(arrays: Sequence[pa.Array], key_indexes: NumpyArray, row_indexes: NumpyArray) -> Columns:
    """Store each value `arrays[key_index][row_index]` in the slot for its type."""
    slots = {}
    for slot_type, slot_name in _SLOT_BY_TYPE.items():
        has_type = np.array([array.type == slot_type for array in arrays])
        if has_type.any():
            values = pa.concat_arrays([array for array in arrays if array.type == slot_type])
            offsets = (np.cumsum(has_type) - 1) * len(arrays[0])
            slots[slot_name] = take_values(values, offsets[key_indexes] + row_indexes, has_type[key_indexes])
    return slots

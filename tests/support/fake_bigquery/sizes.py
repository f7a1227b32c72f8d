"""Logical data sizes, as specified in BigQuery's data type documentation."""

import pyarrow.compute as pc

_FIXED_SIZES = {"BOOL": 1, "NUMERIC": 16, "BIGNUMERIC": 32}


def iter_leaf_paths(fields):
    """Yield the index path and the dotted name of each leaf field."""
    for index, field in enumerate(fields):
        for path, name in iter_leaf_paths(field.fields) if field.fields else [((), "")]:
            yield (index, *path), f"{field.name.lower()}.{name}".rstrip(".")


def compute_leaf_sizes(field, values, prefix=""):
    """Return the bytes of each leaf field of one column, by dotted name."""
    name = prefix + field.name.lower()
    if field.repeated:
        values = [element for value in values for element in value.array_value.element]
    values = [value for value in values if value.WhichOneof("value")]
    if not field.fields:
        return {name: _compute_scalar_size(field.type, values)}
    parts = zip(*(value.struct_value.field for value in values), strict=True)
    sizes = (
        compute_leaf_sizes(subfield, cells, f"{name}.") for subfield, cells in zip(field.fields, parts, strict=False)
    )
    return {leaf: size for subfield_sizes in sizes for leaf, size in subfield_sizes.items()}


def compute_arrow_leaf_sizes(field, values, prefix=""):
    """Return the bytes of each leaf field of the Arrow array `values`, by dotted name."""
    name, values = prefix + field.name.lower(), pc.list_flatten(values) if field.repeated else values
    if field.fields:
        parts = (
            compute_arrow_leaf_sizes(subfield, pc.struct_field(values, subfield.name), f"{name}.")
            for subfield in field.fields
        )
        return {leaf: size for subfield_sizes in parts for leaf, size in subfield_sizes.items()}
    count = len(values) - values.null_count
    if field.type in ("STRING", "BYTES"):
        return {name: 2 * count + (pc.sum(pc.binary_length(values)).as_py() or 0)}
    return {name: _FIXED_SIZES.get(field.type, 8) * count}


def _compute_scalar_size(type_name, values):
    match type_name:
        case "STRING":
            return 2 * len(values) + len("".join([value.string_value for value in values]).encode())
        case "BYTES":
            return sum(2 + len(value.bytes_value) for value in values)
        case "JSON":
            return sum(len(value.json_value.encode()) for value in values)
    return _FIXED_SIZES.get(type_name, 8) * len(values)

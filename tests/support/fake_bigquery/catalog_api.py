"""The REST methods on datasets, tables and table data."""

from dataclasses import replace

from tests.support.fake_bigquery.errors import build_unsupported_error, format_legacy_name, require
from tests.support.fake_bigquery.serialization import (
    paginate,
    parse_schema,
    select_fields,
    serialize_row_page,
    serialize_schema,
)
from tests.support.fake_bigquery.store import get_dataset_name
from tests.support.fake_bigquery.tables import Table
from tests.support.fake_bigquery.validation import validate_schema_change

_LISTED_SETTINGS = ("labels", "friendlyName", "expirationTime", "timePartitioning", "rangePartitioning", "clustering")
_TABLE_SETTINGS = (*_LISTED_SETTINGS, "description", "requirePartitionFilter", "encryptionConfiguration", "view")


class CatalogApi:
    """REST handlers. Each takes the dotted resource name from the URL path, and the request."""

    def __init__(self, store):
        self._store = store

    def get_dataset(self, name, request):
        self._store.require_permission("bigquery.datasets.get", name)
        return self._serialize_dataset(name)

    def insert_dataset(self, project, request):
        self._store.require_permission("bigquery.datasets.create", project)
        name = f"{project}.{request.body['datasetReference']['datasetId']}"
        require(name not in self._store.datasets, f"Already Exists: Dataset {format_legacy_name(name)}", "duplicate")
        self._store.save_dataset(name, _merge_patch({}, request.body))
        return self._serialize_dataset(name)

    def patch_dataset(self, name, request):
        self._store.require_permission("bigquery.datasets.update", name)
        old = self._store.get_dataset(name)
        _validate_etag(request, old["lastModifiedTime"])
        require(request.body.get("location", old["location"]) == old["location"], "Cannot move a dataset", "invalid")
        self._store.save_dataset(name, _merge_patch(old, request.body))
        return self._serialize_dataset(name)

    def delete_dataset(self, name, request):
        self._store.require_permission("bigquery.datasets.delete", name)
        self._store.get_dataset(name)
        require(not self._store.list_tables(f"{name}."), f"Dataset {name} is still in use", "resourceInUse")
        del self._store.datasets[name]
        return {}

    def list_tables(self, dataset, request):
        self._store.require_permission("bigquery.tables.list", dataset)
        self._store.get_dataset(dataset)
        all_tables = self._store.list_tables(f"{dataset}.")
        tables, token = paginate(all_tables, {"maxResults": 50} | request.parameters, self._store.limits.page_size)
        entries = [_serialize_list_entry(table, _LISTED_SETTINGS) for table in tables]
        return {"tables": entries or None, "nextPageToken": token, "totalItems": len(all_tables)}

    def get_table(self, name, request):
        self._store.require_permission("bigquery.tables.get", name)
        return self._serialize_table(self._store.get_table(name))

    def insert_table(self, dataset, request):
        self._store.require_permission("bigquery.tables.create", dataset)
        name = f"{dataset}.{request.body['tableReference']['tableId']}"
        require(not self._store.find_table(name), f"Already Exists: Table {format_legacy_name(name)}", "duplicate")
        if "view" in request.body:
            raise build_unsupported_error("creating a view with tables.insert: use CREATE VIEW")
        return self._serialize_table(self._store.create_table(_apply_table_patch(Table(name, ()), request.body)))

    def patch_table(self, name, request):
        self._store.require_permission("bigquery.tables.update", name)
        old = self._store.get_table(name)
        _validate_etag(request, str(old.modified))
        new = _apply_table_patch(old, request.body)
        validate_schema_change(old.fields, new.fields)
        require(
            new.partition_column_index == old.partition_column_index, "Cannot change a table's partitioning", "invalid"
        )
        return self._serialize_table(self._store.alter_table(new))

    def delete_table(self, name, request):
        self._store.require_permission("bigquery.tables.delete", name)
        del self._store.tables[self._store.get_table(name).name]
        return {}

    def list_rows(self, name, request):
        self._store.require_permission("bigquery.tables.getData", name)
        table, names = self._store.get_table(name), request.parameters.get("selectedFields")
        require(not table.is_view, "Cannot list a table of type VIEW.", "invalid")
        fields = select_fields(table.fields, names.split(",")) if names else table.fields
        return serialize_row_page(
            table.to_relation(names={field.name.lower() for field in fields}),
            fields,
            request.parameters,
            self._store.limits.page_size,
        )

    def _serialize_dataset(self, name):
        settings = self._store.get_dataset(name)
        reference = dict(zip(("projectId", "datasetId"), name.rsplit(".", 1), strict=True))
        return settings | {
            "id": format_legacy_name(name),
            "datasetReference": reference,
            "etag": settings["lastModifiedTime"],
        }

    def _serialize_table(self, table):
        return _serialize_list_entry(table, _TABLE_SETTINGS) | {
            "schema": serialize_schema(table.fields),
            "location": self._store.get_dataset(get_dataset_name(table.name))["location"],
            "etag": str(table.modified),
            "lastModifiedTime": str(table.modified),
            "numRows": str(table.row_count),
            "numBytes": str(table.size),
            "streamingBuffer": _serialize_streaming_buffer(table) if table.buffered_blocks else None,
        }


def _serialize_list_entry(table, settings):
    return {key: table.settings[key] for key in settings if key in table.settings} | {
        "id": format_legacy_name(table.name),
        "tableReference": dict(zip(("projectId", "datasetId", "tableId"), table.name.rsplit(".", 2), strict=True)),
        "type": "VIEW" if table.is_view else "TABLE",
        "creationTime": str(table.created),
    }


def _serialize_streaming_buffer(table):
    return {
        "estimatedRows": str(sum(block.row_count for block in table.buffered_blocks)),
        "estimatedBytes": str(sum(block.size for block in table.buffered_blocks)),
        "oldestEntryTime": str(table.modified),
    }


def _apply_table_patch(table, body):
    settings = _merge_patch(table.settings, {key: body[key] for key in _TABLE_SETTINGS if key in body})
    fields = parse_schema(body["schema"]) if body.get("schema") else table.fields
    return replace(table, settings=settings, fields=fields)


def _merge_patch(old, changes):
    """Return `old` with the JSON merge patch `changes` applied: objects are merged, and null removes a key."""
    merged = {
        key: _merge_patch(old.get(key, {}), new) if isinstance(new, dict) else new for key, new in changes.items()
    }
    return {key: value for key, value in (old | merged).items() if value is not None}


def _validate_etag(request, etag):
    require(request.if_match in (None, etag), "Precondition check failed.", "conditionNotMet")

"""Publish when a daily shard arrives. A log sink routes BigQuery's audit log entry here through Pub/Sub."""

import base64
import json
import os
import re
import traceback
from pathlib import Path
from typing import Any

import functions_framework

import ga4sdk as ga4
from ga4sdk.config import load_project


@functions_framework.cloud_event
def on_export(event: Any) -> None:
    """Handle a message. Raise only if a retry can succeed, because Pub/Sub redelivers and each attempt may bill."""
    shard = parse_shard_name(event.data)
    if shard is None:
        write_log_entry("INFO", "ignored", "The message is not a completed load of a daily shard.")
        return
    try:
        publish_and_check(shard)
    except ga4.ConcurrentRunError as error:
        # The other run may have listed the shards before this one arrived.
        write_log_entry("WARNING", "busy", str(error), shard=shard)
        raise
    except Exception as error:
        message = str(error) if isinstance(error, ga4.Ga4Error) else traceback.format_exc()
        write_log_entry("ERROR", "failed", message, shard=shard)


def parse_shard_name(data: Any) -> str | None:
    """Return the shard name in the Pub/Sub payload `data`, or None unless it is a successful daily load."""
    try:
        entry = json.loads(base64.b64decode(data["message"]["data"]))
        job = entry["protoPayload"]["serviceData"]["jobCompletedEvent"]["job"]
        table_name: str = job["jobConfiguration"]["load"]["destinationTable"]["tableId"]
    except KeyError, TypeError, ValueError:
        return None
    has_failed = job.get("jobStatus", {}).get("error")
    return table_name if re.fullmatch(r"events_\d{8}", table_name) and not has_failed else None


def publish_and_check(shard: str) -> None:
    """Publish and run the assertions. `shard` is only logged, so a lost or duplicate message is harmless."""
    project = load_project(os.environ.get("GA4SDK_PROJECT", Path(__file__).parent))
    result = project.publish()
    log_fields = {"shard": shard, "days": [str(date) for date in result.days], "bytes_billed": result.bytes_billed}
    failures = ", ".join(f"{outcome.table}.{outcome.name}" for outcome in project.check().failures)
    if failures:
        write_log_entry("ERROR", "assertions_failed", f"Published, but assertions failed: {failures}.", **log_fields)
    else:
        write_log_entry("INFO", "succeeded", f"Published {result.rows_read:,} events.", **log_fields)


def write_log_entry(severity: str, status: str, message: str, **fields: Any) -> None:
    """Print one JSON line, which Cloud Logging parses as a structured entry that alerts can filter on."""
    print(json.dumps({"severity": severity, "ga4sdk_status": status, "message": message, **fields}), flush=True)

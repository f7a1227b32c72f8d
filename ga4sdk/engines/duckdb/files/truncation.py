"""Detection of a JSON lines file that was truncated at a line break, from checksums of its previous version."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.files.errors import attribute_errors_to
from ga4sdk.errors import ExportError

_CHECKSUM_COUNT = 16
_CHECKSUM_BLOCK_BYTES = 128


def compute_checksums(file: ListedFile, full_size: int) -> list[int]:
    """Return checksums of blocks at even intervals over `full_size` bytes, up to the end of `file`."""
    checksums = []
    with Path(file.path).open("rb") as stream:
        for offset in range(0, file.size_bytes - _CHECKSUM_BLOCK_BYTES, full_size // _CHECKSUM_COUNT + 1):
            stream.seek(offset)
            checksums.append(zlib.crc32(stream.read(_CHECKSUM_BLOCK_BYTES)))
    return checksums


def validate_not_truncated(file: ListedFile, previous_size: int, previous_checksums: Sequence[int]) -> None:
    """Raise `ExportError` if `file` is a proper prefix of the version that had `previous_size` bytes."""
    if file.size_bytes >= previous_size or not previous_checksums:
        return
    with attribute_errors_to(file):
        checksums = compute_checksums(file, previous_size)
    if checksums == list(previous_checksums[: len(checksums)]):
        raise ExportError(
            f"{file.path} is truncated or still being written: it is the first {file.size_bytes:,} of the"
            f" {previous_size:,} bytes that it had. Run again once it is complete, or move it out of the export."
            " If its last rows were removed intentionally, rename it."
        )

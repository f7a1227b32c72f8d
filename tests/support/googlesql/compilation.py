"""Compiles ZetaSQL's WebAssembly module, with the functions of overrides.wat in place of its slowest ones."""

import fcntl
import hashlib
import io
import os
from importlib.metadata import version
from pathlib import Path

import wasmtime
from zetasql.wasi import get_wasm_path

_OVERRIDES_PATH = Path(__file__).with_name("overrides.wat")
_ZETASQL_SHA256 = "00135b44fe391fa8d56f6804dca013bc681e45d607561a638b81c98a08744bcb"
_IMPORTED_FUNCTION_COUNT = 18  # Imports take the first function indexes, and have no body.
_HEADER_SIZE = 8
_CUSTOM_SECTION, _EXPORT_SECTION, _CODE_SECTION = 0, 7, 10


def load_module(engine):
    """Load the compiled module from the cache. Compiling is slow, so one process does it while the others block."""
    directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ga4sdk-tests"
    directory.mkdir(parents=True, exist_ok=True)
    overrides = bytes(wasmtime.wat2wasm(_OVERRIDES_PATH.read_text()))
    digest = hashlib.sha256(overrides).hexdigest()[:16]
    path = directory / f"zetasql-{version('zetasql')}-{digest}-wasmtime-{version('wasmtime')}.cwasm"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial_path = path.with_suffix(".partial")
            partial_path.write_bytes(wasmtime.Module(engine, _apply_overrides(_read_zetasql(), overrides)).serialize())
            partial_path.replace(path)
    return wasmtime.Module.deserialize_file(engine, str(path))


def _read_zetasql():
    binary = Path(get_wasm_path()).read_bytes()
    if hashlib.sha256(binary).hexdigest() != _ZETASQL_SHA256:
        raise RuntimeError(
            f"The function indexes in {_OVERRIDES_PATH} are for another build than zetasql {version('zetasql')}."
            " Update or remove its functions, then update _ZETASQL_SHA256."
        )
    return binary


def _apply_overrides(binary, overrides):
    bodies, new_bodies = _read_function_bodies(binary), _read_function_bodies(overrides)
    for name, index in _read_exports(overrides).items():
        bodies[int(name) - _IMPORTED_FUNCTION_COUNT] = new_bodies[index]
    code = _encode_leb128(len(bodies)) + b"".join(map(_add_length_prefix, bodies))
    sections = _read_sections(binary) | {_CODE_SECTION: code}
    return binary[:_HEADER_SIZE] + b"".join(bytes([id_]) + _add_length_prefix(data) for id_, data in sections.items())


def _read_sections(binary):
    """Return the section contents by id, in order. Custom sections, which do not affect execution, are omitted."""
    stream, sections = io.BytesIO(binary[_HEADER_SIZE:]), {}
    while section_id := stream.read(1):
        sections[section_id[0]] = _read_length_prefixed(stream)
    sections.pop(_CUSTOM_SECTION, None)
    return sections


def _read_function_bodies(binary):
    stream = io.BytesIO(_read_sections(binary)[_CODE_SECTION])
    return [_read_length_prefixed(stream) for _ in range(_read_leb128(stream))]


def _read_exports(binary):
    """Return the function indexes by exported name, for a module that exports only functions."""
    stream, indexes = io.BytesIO(_read_sections(binary)[_EXPORT_SECTION]), {}
    for _ in range(_read_leb128(stream)):
        name = _read_length_prefixed(stream).decode()
        stream.read(1)  # The kind of export.
        indexes[name] = _read_leb128(stream)
    return indexes


def _read_length_prefixed(stream):
    return stream.read(_read_leb128(stream))


def _add_length_prefix(data):
    return _encode_leb128(len(data)) + data


def _read_leb128(stream):
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_leb128(stream) << 7


def _encode_leb128(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encode_leb128(number >> 7)

"""ZetaSQL's WebAssembly build, called with raw protobufs."""

import ctypes
import functools
import threading
from pathlib import Path

import tzdata
import wasmtime
from google._upb._message import SetAllowOversizeProtos

from tests.support.googlesql.compilation import load_module

_STACK_BYTES = 1 << 21


class SqlError(Exception):
    """Raised when ZetaSQL rejects a statement, or fails while running it."""


class Runtime:
    """One instance of the module. It serves one call at a time, from any thread."""

    def __init__(self):
        SetAllowOversizeProtos(True)  # Resolved trees nest deeper than protobuf's default limit.
        self._lock = threading.Lock()
        self._engine = _create_engine()
        self._module = load_module(self._engine)
        self.start_count = 0
        self._start_instance()

    def call(self, method, payload):
        with self._lock:
            try:
                return self._send_request(method, payload)
            except (wasmtime.Trap, wasmtime.WasmtimeError) as trap:
                self._start_instance()  # A trap leaves the instance's heap in an undefined state.
                raise SqlError(f"ZetaSQL crashed: {str(trap)[-300:]}") from None

    def _start_instance(self):
        self.start_count += 1
        wasi = wasmtime.WasiConfig()
        wasi.preopen_dir(str(Path(tzdata.__file__).parent / "zoneinfo"), "/usr/share/zoneinfo")
        self._store = wasmtime.Store(self._engine)
        self._store.set_wasi(wasi)
        linker = wasmtime.Linker(self._engine)
        linker.define_wasi()
        self._exports = linker.instantiate(self._store, self._module).exports(self._store)
        # Shared memory never moves, so its address is constant.
        self._memory_address = ctypes.addressof(self._exports["memory"].data_ptr().contents)
        self._call_export("_initialize")
        self._response_size_pointer = self._call_export("wasm_malloc", 4)

    def _send_request(self, method, payload):
        request = self._call_export("wasm_malloc", len(payload) + 1)
        ctypes.memmove(self._to_host_address(request), payload, len(payload))
        response = self._call_export(
            f"ZetaSqlLocalService_{method}", request, len(payload), self._response_size_pointer
        )
        self._call_export("wasm_free", request)
        if not response:
            raise SqlError(self._get_last_error())
        response_size = int.from_bytes(self._read_memory(self._response_size_pointer, 4), "little")
        response_bytes = self._read_memory(response, response_size)
        self._call_export("wasm_free", response)
        return response_bytes

    def _get_last_error(self):
        text = self._read_memory(
            self._call_export("wasm_get_last_error"), self._call_export("wasm_get_last_error_size")
        )
        return text.decode(errors="replace").split("Message: ", 1)[-1]

    def _call_export(self, name, *arguments):
        return self._exports[name](self._store, *arguments)

    def _read_memory(self, pointer, size):
        return ctypes.string_at(self._to_host_address(pointer), size)

    def _to_host_address(self, pointer):
        return self._memory_address + (pointer & 0xFFFFFFFF)  # Pointers above 2 GB arrive as negative numbers.


@functools.cache
def get_runtime():
    return Runtime()


def _create_engine():
    config = wasmtime.Config()
    config.shared_memory = True
    config.max_wasm_stack = _STACK_BYTES
    return wasmtime.Engine(config)

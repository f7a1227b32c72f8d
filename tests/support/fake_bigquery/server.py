"""The HTTP server on the loopback interface, and its request routing."""

import contextlib
import json
import selectors
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.fake_bigquery.errors import ApiError, build_unsupported_error


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    parameters: dict
    body: dict = field(repr=False)
    if_match: str | None = None

    @property
    def summary(self):
        sql = self.body.get("query") or self.body.get("configuration", {}).get("query", {}).get("query", "")
        return f"{self.method} {self.path} {sql}".rstrip()


def build_routes(catalog, jobs):
    """Map each HTTP method and path pattern to the API method's name and its handler."""
    return {
        ("POST", "datasets"): ("datasets.insert", catalog.insert_dataset),
        ("GET", "datasets/*"): ("datasets.get", catalog.get_dataset),
        ("DELETE", "datasets/*"): ("datasets.delete", catalog.delete_dataset),
        ("PATCH", "datasets/*"): ("datasets.patch", catalog.patch_dataset),
        ("GET", "datasets/*/tables"): ("tables.list", catalog.list_tables),
        ("POST", "datasets/*/tables"): ("tables.insert", catalog.insert_table),
        ("GET", "datasets/*/tables/*"): ("tables.get", catalog.get_table),
        ("PATCH", "datasets/*/tables/*"): ("tables.patch", catalog.patch_table),
        ("DELETE", "datasets/*/tables/*"): ("tables.delete", catalog.delete_table),
        ("GET", "datasets/*/tables/*/data"): ("tabledata.list", catalog.list_rows),
        ("POST", "jobs"): ("jobs.insert", jobs.insert_job),
        ("GET", "jobs"): ("jobs.list", jobs.list_jobs),
        ("GET", "jobs/*"): ("jobs.get", jobs.get_job),
        ("POST", "jobs/*/cancel"): ("jobs.cancel", jobs.cancel_job),
        ("POST", "queries"): ("jobs.query", jobs.run_query),
        ("GET", "queries/*"): ("jobs.getQueryResults", jobs.get_query_results),
    }


@dataclass(frozen=True)
class Call:
    """A logged API call. `name` is a method such as "tables.get", and `resource` a name such as "p.d.t"."""

    name: str
    resource: str
    request: Request


class Server(ThreadingHTTPServer):
    def __init__(self, routes, store, faults):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = []
        self.unhandled_errors = []
        self.faults = faults
        self._routes, self._store = routes, store
        self._stop_sender, self._stop_receiver = socket.socketpair()
        self._thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop_sender.close()
        self._thread.join()
        self._stop_receiver.close()
        self.server_close()

    def build_response(self, request):
        try:
            return 200, {key: value for key, value in self._dispatch_request(request).items() if value is not None}
        except ApiError as error:
            return error.status, error.to_response_body()
        except Exception as error:  # Return 400: the client would retry a 500 for ten minutes.
            self.unhandled_errors.append(error)
            return 400, ApiError("invalid", f"Unhandled error in the fake server: {error!r}").to_response_body()

    def _accept_connections(self):
        """Accept connections until `stop` is called. Unlike `serve_forever`, this stops without a polling delay."""
        with selectors.DefaultSelector() as selector:
            selector.register(self, selectors.EVENT_READ)
            selector.register(self._stop_receiver, selectors.EVENT_READ)
            while all(key.fileobj is self for key, _ in selector.select()):
                self.handle_request()

    def _dispatch_request(self, request):
        segments = request.path.removeprefix("/bigquery/v2/projects/").split("/")
        pattern = "/".join("*" if index % 2 else segment for index, segment in enumerate(segments[1:]))
        if (request.method, pattern) not in self._routes:
            raise build_unsupported_error(f"{request.method} {request.path}")
        name, handler = self._routes[request.method, pattern]
        resource = unquote(".".join(segments[::2]))
        self.calls.append(Call(name, resource, request))
        self.faults.fire_trigger("request", request.summary)
        with contextlib.nullcontext() if name.startswith("jobs") else self._store.lock:  # Jobs lock per statement.
            return handler(resource, request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle_request(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), body, self.headers.get("If-Match"))
        status, response = self.server.build_response(request)
        if self.server.faults.fire_trigger("response", request.summary):
            self.close_connection = True
        else:
            self._send_json(status, json.dumps(response).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = _handle_request

    def _send_json(self, status, payload):
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

"""A stand-in for Google Cloud Storage's XML API, as no packaged emulator speaks that.

It shows that proflake sends GCS's own conditions, which go by generation and not by ETag. It shows nothing of how the
real service behaves.
"""

import hashlib
import itertools
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

from servers import BUCKET, LOOPBACK


class Object(NamedTuple):
    data: bytes
    generation: str
    modified: datetime

    @property
    def etag(self):
        return f'"{hashlib.md5(self.data).hexdigest()}"'


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path, _, query = self.path.partition("?")
        bucket, _, key = unquote(path[1:]).partition("/")
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            if bucket != BUCKET:
                status, found, body = 404, None, b""
            elif key:
                status, found, body = self.on_object(key, sent)
            else:
                status, found, body = 200, None, self.listing(**dict(parse_qsl(query)))
        headers = {}
        if found:
            modified = format_datetime(found.modified, usegmt=True)
            headers = {"ETag": found.etag, "x-goog-generation": found.generation, "Last-Modified": modified}
        if body and (wanted := self.headers.get("Range")):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}"
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def on_object(self, key, sent):
        objects = self.server.objects
        if self.command == "PUT":
            if self.headers.get("x-goog-if-generation-match") not in (
                None,
                objects[key].generation if key in objects else "0",
            ):
                return 412, None, b""
            objects[key] = Object(sent, str(next(self.server.generations)), datetime.now(UTC))
            return 200, objects[key], b""
        if key not in objects:
            return 404, None, b""
        return (204, objects.pop(key), b"") if self.command == "DELETE" else (200, objects[key], objects[key].data)

    def listing(self, prefix="", delimiter="", **_):
        files, folders = [], set()
        for key, found in sorted(self.server.objects.items()):
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and delimiter and slash:
                folders.add(f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                facts = f"<LastModified>{found.modified.isoformat()}</LastModified><ETag>{found.etag}</ETag>"
                files.append(f"<Contents><Key>{escape(key)}</Key><Size>{len(found.data)}</Size>{facts}</Contents>")
        return f"<ListBucketResult>{''.join([*files, *folders])}</ListBucketResult>".encode()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 100


@contextmanager
def serving(folder):
    """Gives the environment in which a GCS client reaches this server, and asks nobody for a token."""
    with Server((LOOPBACK, 0), Handler) as server:
        server.objects, server.generations, server.lock = {}, itertools.count(1), threading.Lock()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        account = dict.fromkeys(["client_email", "private_key", "private_key_id"], "") | {"disable_oauth": True}
        account["gcs_base_url"] = f"http://{LOOPBACK}:{server.server_port}"
        yield {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account), "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}
        server.shutdown()

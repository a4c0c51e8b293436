"""A read-only bucket on loopback that can be told to fail. It speaks the XML API that S3 and GCS share."""

import gzip
import hashlib
import json
import re
import threading
import time
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os import devnull
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape


class Bucket:
    def __init__(self):
        self.objects, self.times = {}, {}
        self.faults = {}
        """From a pattern of requests, such as `GET logs/a.pb` or `LIST logs/`, to a status and an error code."""
        self.requests, self.headers, self.queries = [], [], []
        self.gzipped = set()
        """The keys with `Content-Encoding: gzip`. Google unpacks such an object unless the request accepts gzip."""
        self.unpacks = False

    def put(self, key, data, age=0):
        self.objects[key], self.times[key] = data, time.time() - age

    def etag(self, key):
        return f'"{hashlib.md5(self.objects[key]).hexdigest()}"'

    def downloads(self):
        return {request[4:] for request in self.requests if request.startswith("GET ")}

    def listing(self, prefix, delimiter):
        keys = sorted(key for key in self.objects if key.startswith(prefix))
        folders = {
            key: key[: key.index("/", len(prefix)) + 1] for key in keys if delimiter and "/" in key[len(prefix) :]
        }
        parts = [f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>" for name in {*folders.values()}]
        parts += [
            f"<Contents><Key>{escape(key)}</Key><Size>{len(self.objects[key])}</Size><ETag>{self.etag(key)}</ETag>"
            f"<LastModified>{time.strftime('%FT%TZ', time.gmtime(self.times[key]))}</LastModified></Contents>"
            for key in keys
            if key not in folders
        ]
        return f"<ListBucketResult><IsTruncated>false</IsTruncated>{''.join(parts)}</ListBucketResult>".encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        bucket = self.server.bucket
        path, _, query = self.path.partition("?")
        key, query = unquote(path)[1:].partition("/")[2], dict(parse_qsl(query))
        request = f"LIST {query.get('prefix', '')}" if "list-type" in query else f"{self.command} {key}"
        bucket.requests.append(request)
        bucket.headers.append(self.headers)
        bucket.queries.append(query)
        if fault := next((fault for pattern, fault in bucket.faults.items() if re.fullmatch(pattern, request)), None):
            return self._refuse(*fault)
        if "list-type" in query:
            return self._reply(200, bucket.listing(query.get("prefix", ""), query.get("delimiter")))
        if key not in bucket.objects:
            return self._refuse(404, "NoSuchKey")
        if self.headers.get("If-Match", bucket.etag(key)).strip('"') != bucket.etag(key).strip('"'):
            return self._refuse(412, "PreconditionFailed")
        data = bucket.objects[key]
        headers = {"ETag": bucket.etag(key), "Last-Modified": formatdate(bucket.times[key], usegmt=True)}
        if key in bucket.gzipped:
            if bucket.unpacks and "gzip" not in self.headers.get("Accept-Encoding", ""):
                return self._reply(200, gzip.decompress(data), {"Last-Modified": headers["Last-Modified"]})
            headers["Content-Encoding"] = "gzip"
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self._reply(200, data, headers)
        first, last = int(wanted[1]), min(int(wanted[2]), len(data) - 1)
        return self._reply(
            206, data[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        )

    do_HEAD = do_GET

    def _refuse(self, status, code):
        message = "The specified bucket does not exist" if code == "NoSuchBucket" else code
        self._reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())

    def _reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving(handler=Handler):
    """Gives the server, whose `bucket` the caller sets, and the environment that leads clients to it alone."""
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        account = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "test-key",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": devnull,
            "AWS_SHARED_CREDENTIALS_FILE": devnull,
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account | {"gcs_base_url": endpoint, "disable_oauth": True}),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        yield server, environment
        server.shutdown()

"""Small servers that follow a store's documented rules, with the faults that a test asks for."""

import base64
import contextlib
import hashlib
import re
from http.server import BaseHTTPRequestHandler
from typing import ClassVar
from urllib.parse import parse_qs, unquote, urlsplit


class Files(BaseHTTPRequestHandler):
    """Files in memory, for S3's client (in the bucket `mill`) and for a web client."""

    files: ClassVar[dict]
    asked: ClassVar[list]
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    ranges = True
    conditions = "heeded"  # or "ignored"; "refused"; "refused by OSS"; "unquoted", as by Ceph

    def refusal(self):
        """A status or a whole answer to give, in place of doing what is asked."""

    def serve(self):
        url = urlsplit(self.path)
        self.key = re.sub(r"^/(mill[^/]*/?)?", "", unquote(url.path))
        self.query = {name: each[0] for name, each in parse_qs(url.query, True).items()}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.asked.append((self.command, self.key))
        with contextlib.suppress(ConnectionError):  # the client has given up
            answer = self.refusal() or self.result()
            self.answer(*(answer if isinstance(answer, tuple) else [answer]))

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = serve

    def result(self):
        data = self.files.get(self.key)
        if "list-type" in self.query:
            item = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>1970-01-01T00:00:00Z"
            names = sorted(name for name in self.files if name.startswith(self.query["prefix"]))
            items = (item.format(name, len(self.files[name])) for name in names)
            listed = "".join(f"{each}</LastModified></Contents>" for each in items)
            return 200, f"<ListBucketResult>{listed}</ListBucketResult>".encode()
        if "delete" in self.query:
            digest = base64.b64encode(hashlib.md5(self.body).digest()).decode()
            if self.headers["Content-MD5"] != digest:
                return (400,)
            for name in re.findall("<Key>(.*?)</Key>", self.body.decode()):
                self.files.pop(name, None)
            return 200, b"<DeleteResult/>"
        wanted, absent = self.headers["If-Match"], self.headers["If-None-Match"]
        if (wanted or absent) and self.command != "GET" and self.conditions.startswith("refused"):
            return error(400, "NotImplemented") if "OSS" in self.conditions else (501,)
        if wanted and self.command != "GET" and self.conditions == "unquoted":
            wanted = f'"{wanted}"'
        failed = (wanted and wanted != _etag(data)) or (absent and data is not None)
        if failed and self.conditions in ("heeded", "unquoted"):
            return (412,)
        if self.command == "PUT":
            source = unquote(self.headers.get("x-amz-copy-source", "")).partition("mill/")[2]
            if source and source not in self.files:
                return (404,)
            self.files[self.key] = self.files[source] if source else self.body
            return 200, b"<CopyObjectResult><ETag>a</ETag></CopyObjectResult>" * bool(source)
        if self.command == "DELETE":
            self.files.pop(self.key, None)
            return (204,)
        if data is None:
            return (404 if self.key else 200,)
        part = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not (part and self.ranges):
            return 200, data, {"ETag": _etag(data)}
        start, stop = int(part[1]), min(int(part[2] or len(data)) + 1, len(data))
        if start >= len(data):
            return 416, b"", {"Content-Range": f"bytes */{len(data)}"}
        place = f"bytes {start}-{stop - 1}/{len(data)}"
        return 206, data[start:stop], {"ETag": _etag(data), "Content-Range": place}

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        always = {"Content-Length": len(body), "Last-Modified": self.date_time_string(0)}
        for name, value in (always | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()


def _etag(data):
    return data is not None and f'"{hashlib.md5(data).hexdigest()}"'

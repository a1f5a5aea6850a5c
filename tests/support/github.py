"""A loopback server that answers as GitHub's REST API is documented to."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "token-for-the-tests"
ISSUE = "/repos/example/images/issues/7"
COMMENTS = f"{ISSUE}/comments"
LONGEST_BODY = 65_536


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    authorization: str | None
    body: object


def refusal(status, message, **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Reply(status, {"message": message}, named)


LOST_REPLY = "the request takes effect, and the connection drops"
LOST_REQUEST = "the connection drops before any effect"


class FakeGitHub:
    def __init__(self):
        self.user = {"login": "reporter", "type": "User"}
        self.locked = False
        self.comments, self.gists, self.requests = [], [], []
        self._faults = {}
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def next_reply(self, method, path, *replies):
        self._faults.setdefault((method, path), []).extend(replies)

    def add_comment(self, body, user):
        number = len(self.comments) + 1
        address = f"https://github.com/example/images/issues/7#issuecomment-{number}"
        self.comments.append({"id": number, "body": body, "user": user, "html_url": address})
        return self.comments[-1]

    @property
    def writes(self):
        return [(each.method, each.path) for each in self.requests if each.method != "GET"]

    def answer(self, request, query):
        """None drops the connection."""
        self.requests.append(request)
        queued = self._faults.get((request.method, request.path))
        fault = queued.pop(0) if queued else None
        if isinstance(fault, Reply):
            return fault
        if fault is LOST_REQUEST:
            return None
        if request.authorization != f"Bearer {TOKEN}":
            return refusal(401, "Bad credentials")
        reply = self._read(request.path, query) if request.method == "GET" else self._write(request)
        return None if fault is LOST_REPLY else reply

    def _read(self, path, query):
        if path == "/user" and self.user["type"] == "Bot":
            return refusal(403, "Resource not accessible by integration")
        issue = {"title": "Error 802", "locked": self.locked, "url": self.url + ISSUE}
        found = {"/user": self.user, ISSUE: issue, COMMENTS: self.comments, "/gists": self.gists}
        if path not in found:
            return refusal(404, "Not Found")
        if isinstance(found[path], dict):
            return Reply(200, found[path])
        page, size = int(query.get("page", [1])[0]), min(int(query.get("per_page", [30])[0]), 100)
        link = {"Link": f'<{self.url}{path}?per_page={size}&page={page + 1}>; rel="next"'}
        more = page * size < len(found[path])
        return Reply(200, found[path][(page - 1) * size : page * size], link if more else {})

    def _write(self, request):
        path, body = request.path, request.body
        if len(body.get("body", "")) > LONGEST_BODY:
            return refusal(422, "Validation Failed")
        if (request.method, path) == ("POST", COMMENTS):
            if self.locked:
                return refusal(403, "Unable to create comment because issue is locked.")
            return Reply(201, self.add_comment(body["body"], self.user))
        if (request.method, path) == ("POST", "/gists"):
            number = len(self.gists) + 1
            self.gists.append(
                {**body, "id": number, "html_url": f"https://gist.github.com/{number}"}
            )
            return Reply(201, self.gists[-1])
        if edited := re.fullmatch(r"(/gists|/repos/example/images/issues/comments)/(\d+)", path):
            item = (self.gists if edited[1] == "/gists" else self.comments)[int(edited[2]) - 1]
            item.update(body)
            return Reply(200, item)
        return refusal(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        address = urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(content) if content else None
        request = Request(self.command, address.path, self.headers["Authorization"], body)
        if reply := self.server.github.answer(request, parse_qs(address.query)):
            data = json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(data), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _serve  # noqa: N815

    def log_message(self, *_):
        pass

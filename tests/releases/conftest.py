import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import boto3
import pytest

from amibisect.core.aws import Aws
from amibisect.core.clock import SystemClock
from tests.releases.catalog import Catalog


@pytest.fixture(scope="session")
def stubbed_account():
    """Shared, because making a client costs more than all the calls of a test."""
    account = SimpleNamespace(catalog=None)

    def remember(params, context, **_):
        context["given"] = dict(params)

    def answer(model, context, **_):
        return account.catalog.answer(model.name, context["given"])

    session = boto3.Session()
    session.events.register("before-parameter-build", remember)
    session.events.register("before-call", answer)
    account.aws = Aws(session, SystemClock(), "us-east-1")
    return account


@pytest.fixture
def catalog(stubbed_account):
    stubbed_account.catalog = Catalog()
    return stubbed_account.catalog


@pytest.fixture
def aws(stubbed_account, catalog):
    return stubbed_account.aws


@pytest.fixture
def website():
    """A loopback server. A page is its body, or its body with extra headers."""
    site = SimpleNamespace(pages={}, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            site.requests.append(self.path)
            page = site.pages.get(self.path, b"")
            body, headers = page if isinstance(page, tuple) else (page, {})
            self.send_response(200 if self.path in site.pages else 404)
            for name, value in ({"Content-Length": str(len(body))} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = serve  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield site
        server.shutdown()

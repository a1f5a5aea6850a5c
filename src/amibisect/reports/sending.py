"""HTTP for requests that carry a secret."""

import ipaddress
import urllib.request
from typing import Any


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the secret along to any host, and turn a POST into a GET."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def opener_for(*, local: bool) -> urllib.request.OpenerDirector:
    proxies = urllib.request.ProxyHandler({} if local else None)
    return urllib.request.build_opener(_NoRedirects, proxies)


def is_local(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False

"""The rules that every page's server keeps: it needs the token, and answers no other site."""

import secrets
import socket
from collections.abc import Mapping
from contextlib import suppress

from robofish.lab.web.address import LOOPBACK, Address

_POLICY = "default-src 'none'; img-src data:; connect-src 'self'; frame-ancestors 'none'"
HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; script-src 'unsafe-inline'; style-src 'unsafe-inline'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


def listen(wanted: Address | None, name: str = LOOPBACK) -> tuple[socket.socket, Address]:
    """Listen at the `wanted` port. If another program has it, that may have seen the token, so both change."""
    if wanted:
        with suppress(OSError, OverflowError):
            return socket.create_server((name, wanted.port)), wanted._replace(name=name)
    listener = socket.create_server((name, 0))
    return listener, Address(listener.getsockname()[1], secrets.token_urlsafe(), name)


def is_allowed(address: Address, headers: Mapping[str, str], token: str) -> bool:
    """Whether a request has the token, and comes from the page itself or from a script."""
    same_origin = headers.get("host") == address.host and headers.get("origin") in (None, address.origin)
    return same_origin and secrets.compare_digest(token.encode(errors="replace"), address.token.encode())

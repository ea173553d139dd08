"""Access control for `dpops serve`."""

import base64
import hmac
import re

from fastapi import HTTPException, Request

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def require_loopback_name(request: Request) -> None:
    """Refuse a request whose Host header is not a loopback name.

    This stops DNS rebinding, in which a web site points its own name at 127.0.0.1 and then reads
    the pages through a visitor's browser.
    """
    if not _LOOPBACK.fullmatch(request.headers.get("host", "")):
        raise HTTPException(403, "Without DPOPS_TOKEN, only 127.0.0.1 and localhost are served.")


def require_token(request: Request, token: str) -> None:
    """Refuse a request that lacks the token, as a Bearer token or a Basic password."""
    if not hmac.compare_digest(_offered_token(request), token.encode()):
        raise HTTPException(
            401,
            "Give DPOPS_TOKEN as a Bearer token or, in a browser, as the password.",
            {"WWW-Authenticate": 'Basic realm="dpops: any name, and the token as password"'},
        )


def _offered_token(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""

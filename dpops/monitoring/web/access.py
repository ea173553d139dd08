"""Who may read from `dpops serve`."""

import base64
import hmac
import re

from fastapi import HTTPException, Request

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def require_loopback_name(request: Request) -> None:
    """Any web site can point its own name at 127.0.0.1, and then read through a browser."""
    if not _LOOPBACK.fullmatch(request.headers.get("host", "")):
        raise HTTPException(403, "Without DPOPS_TOKEN, only 127.0.0.1 and localhost are served.")


def require_token(request: Request, token: str) -> None:
    if not hmac.compare_digest(_offered(request), token.encode()):
        raise HTTPException(
            401,
            "Give DPOPS_TOKEN as a Bearer token or, in a browser, as the password.",
            {"WWW-Authenticate": 'Basic realm="dpops: any name, and the token as password"'},
        )


def _offered(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""

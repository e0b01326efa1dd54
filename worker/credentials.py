"""Reading and comparing the tokens that peers present."""

import base64
import hmac
from contextlib import suppress
from typing import Any


def same(given: Any, secret: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def credential(authorization: str) -> str:
    """The token in an Authorization header: bare, after Bearer, or as the Basic password."""
    scheme, _, value = authorization.strip().rpartition(" ")
    if scheme.strip().lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value

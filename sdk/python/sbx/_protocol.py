"""The parts of talking to the API that do no I/O, and that both clients share."""

import json
import os
import random
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import httpx

from ._errors import ApiError, TransportError
from .types import StreamEvent

DEFAULT_URL = "unix:/run/sbx/api.sock"
# The server closes an idle connection after 60 s, and writes to a silent stream after 15 s.
KEEP_ALIVE_SECONDS = 30
STREAM_SILENCE_SECONDS = 60
FIRST_DELAY_SECONDS = 0.1
LONGEST_DELAY_SECONDS = 5
LONGEST_RETRY_AFTER_SECONDS = 30
LONGEST_EVENT_BYTES = 128 << 20
GATEWAY_FAILURES = (502, 503, 504)
JSON = "application/json"
BYTES = "application/octet-stream"
TAR = "application/x-tar"

Query = Mapping[str, str | float | None]
# Parsing a URL is a sixth of a request's cost in the client, and the same URLs recur.
_parsed_url = lru_cache(maxsize=64)(httpx.URL)


class Endpoint:
    """Where the API is, and the key to it. No error quotes either: a URL can hold a password."""

    def __init__(self, url: str | None, key: str | None, ca_file: str | None) -> None:
        self.url = url or os.environ.get("SBX_API_URL") or DEFAULT_URL
        self.socket = self.url.removeprefix("unix:") if self.url.startswith("unix:/") else None
        base = _base_url("http://localhost" if self.socket else self.url)
        self._base = str(base).rstrip("/")

        key = (key or os.environ.get("SBX_API_KEY", "")).strip()
        if not re.fullmatch("[!-~]*", key):
            raise ValueError("the API key has a character that no key has")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

        ca_file = ca_file or os.environ.get("SBX_API_CA_FILE") or None
        if base.scheme == "https":
            self.tls = ssl.create_default_context(cafile=ca_file)
        else:
            # httpx would load its certificates in any case, which takes longer than a command.
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def request(
        self,
        method: str,
        path: str,
        query: Query | None,
        timeout: float,
        body: bytes | Iterable[bytes] | AsyncIterable[bytes] | None = None,
        media_type: str | None = None,
        creates: bool = False,
    ) -> httpx.Request:
        pairs = {name: value for name, value in (query or {}).items() if value is not None}
        target = f"{path}?{urlencode(pairs)}" if pairs else path
        headers = dict(self._headers)
        if media_type:
            headers["Content-Type"] = media_type
        if creates:
            # Avoid `random`: a program may seed it, and a fork copies its state.
            headers["Idempotency-Key"] = os.urandom(16).hex()
        return httpx.Request(
            method,
            _parsed_url(self._base + target),
            headers=headers,
            content=body,
            extensions={"timeout": dict.fromkeys(("connect", "read", "write", "pool"), timeout)},
        )

    def failure(self, error: Exception) -> TransportError:
        lasting = False
        cause: BaseException | None = error
        while cause:
            lasting |= isinstance(cause, ssl.SSLCertVerificationError | PermissionError)
            cause = cause.__cause__ or cause.__context__
        detail = str(error) or type(error).__name__
        return TransportError(f"no answer from {self.url}: {detail}", retryable=not lasting)


def _base_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or set(text) & set("@?#"):
        raise ValueError("the API's URL must be unix:/PATH, http://HOST or https://HOST")
    return url


def path_of(collection: str, id: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_]+", id):
        raise ValueError("an id has only letters, digits and '_'")
    return f"{collection}/{id}"


def path_of_alias(alias: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_.:@-]*", alias):
        raise ValueError("an alias has letters, digits and '_', and after the first also '.:@-'")
    return f"/v1/aliases/{alias}"


def path_of_image(image: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_.:-]*", image):
        raise ValueError("an image's name has letters, digits and '_', and after the first '.:-'")
    return f"/v1/images/{image}"


def path_of_volume(volume: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_.-]*", volume):
        raise ValueError("a volume's name has letters, digits and '_', and after the first '.-'")
    return f"/v1/volumes/{volume}"


def words_of(command: Sequence[str]) -> list[str]:
    if isinstance(command, str | bytes):
        raise TypeError('a command is a list of words; for a shell, give ["sh", "-c", TEXT]')
    return list(command)


def bytes_of(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _jsonable(value: object) -> object:
    if isinstance(value, bytes | bytearray):
        return b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError(f"the API takes no {type(value).__name__}")


def encode(members: Mapping[str, object]) -> bytes:
    given = {name: value for name, value in members.items() if value is not None}
    return json.dumps(given, default=_jsonable, allow_nan=False).encode()


def decode(body: bytes | bytearray) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        raise TransportError("the answer is not the API's: it is not JSON", False) from None


def refusal(response: httpx.Response, body: bytes) -> ApiError | TransportError:
    status = response.status_code
    after = response.headers.get("Retry-After", "")
    try:
        return ApiError(status, json.loads(body)["error"], int(after) if after.isdecimal() else 0)
    except (ValueError, LookupError, TypeError):
        message = f"the answer is not the API's: HTTP status {status}"
        return TransportError(message, status in GATEWAY_FAILURES)


class Retries:
    """Counts the failures in a row of one request."""

    def __init__(self, limit: int) -> None:
        self.count = 0
        self._limit = limit

    def delay_after(self, error: ApiError | TransportError) -> float:
        """Raises the error if the request must not be retried."""
        if not error.retryable or self.count >= self._limit:
            raise error
        delay = min(FIRST_DELAY_SECONDS * 2.0 ** min(self.count, 16), LONGEST_DELAY_SECONDS)
        asked = error.retry_after_seconds if isinstance(error, ApiError) else 0
        self.count += 1
        jitter = random.SystemRandom().uniform(0.75, 1)
        return max(delay * jitter, min(asked, LONGEST_RETRY_AFTER_SECONDS))


class EventParser:
    """Server-sent events, each with one line of data. Half a line is never an event."""

    def __init__(self) -> None:
        self._line = bytearray()

    def feed(self, data: bytes) -> Iterator[StreamEvent]:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = self._line + end, bytearray()
            if line.startswith(b"data:"):
                yield decode(line[len(b"data:") :])
        self._line += rest
        if len(self._line) > LONGEST_EVENT_BYTES:
            raise TransportError(f"an event has more than {LONGEST_EVENT_BYTES} bytes", False)

"""Why a request failed. The errors for how a program ended are beside Result."""

from .types import ErrorDetail


class SbxError(Exception):
    """The base of the errors of this package."""


class TransportError(SbxError):
    """No complete answer came from the API, even after the retries."""

    def __init__(self, message: str, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable


class TooLargeError(SbxError):
    """A file or an archive is larger than the client's max_bytes."""


class ApiError(SbxError):
    """The API refused the request. Match on `code`; sbx-api(8) lists them."""

    def __init__(self, http_status: int, detail: ErrorDetail, retry_after: float = 0) -> None:
        super().__init__(http_status, detail, retry_after)
        self.http_status = http_status
        self.code = detail["code"]
        self.message = detail["message"]
        self.request_id = detail["request_id"]
        self.retryable = detail["retryable"]
        self.retry_after_seconds = retry_after
        self.errno = detail.get("errno")
        self.param = detail.get("param")
        self.line = detail.get("line")
        self.output = detail.get("output")
        self.outcome = detail.get("outcome")

    def __str__(self) -> str:
        return f"{self.message} ({self.code}, {self.request_id})"

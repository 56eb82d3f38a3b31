"""The service's exception tree. Each class carries its HTTP status and title."""

from typing import ClassVar


class ServiceError(Exception):
    """A request that cannot be served. The message names the cause."""

    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"
    retry_after: ClassVar[int | None] = None  # seconds


class BadRequestError(ServiceError):
    """The request did not arrive whole."""

    status, title = 400, "Bad request"


class UnauthorizedError(ServiceError):
    """The key is missing or wrong."""

    status, title = 401, "Unauthorized"


class ForbiddenError(ServiceError):
    """The key only scores, or the request comes from a place that is not trusted."""

    status, title = 403, "Forbidden"


class NotFoundError(ServiceError):
    """The model, version, alias or job does not exist."""

    status, title = 404, "Not found"


class NotAcceptableError(ServiceError):
    """No format that Accept lists can be written."""

    status, title = 406, "Not acceptable"


class RequestTimeoutError(ServiceError):
    """The body stopped arriving."""

    status, title = 408, "Request timeout"
    headers = (("Connection", "close"),)


class ConflictError(ServiceError):
    """The request does not fit the current state of the model or job."""

    status, title = 409, "Conflict"


class DamagedModelError(ConflictError):
    """The version's file is missing or is not a usable model."""

    title = "Damaged model"


class TooLargeError(ServiceError):
    """The request is past a size limit."""

    status, title = 413, "Content too large"


class UnsupportedMediaError(ServiceError):
    """The body's media type or encoding cannot be read."""

    status, title = 415, "Unsupported media type"


class InvalidError(ServiceError):
    """The rows, an option or a name cannot be used."""

    status, title = 422, "Invalid input"


class BusyError(ServiceError):
    """Too much work is waiting."""

    status, title, retry_after = 429, "Too many requests", 5


class UnavailableError(ServiceError):
    """The catalogue or the model store cannot be reached or written."""

    status, title, retry_after = 503, "Service unavailable", 2

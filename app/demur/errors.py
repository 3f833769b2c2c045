"""Errors, split by whose fault they are. Each message names the cause and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from reprlib import Repr
from typing import Any


class DemurError(Exception):
    """The base of every error that demur raises on purpose."""


class RequestError(DemurError):
    """A request fails, with this HTTP status and this cause in the metrics.

    `location` is the path to the culprit in a request, such as `("inputs", 3, "Area")`.
    """

    status, cause = 500, "internal"

    def __init__(self, message: str, location: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.location = location


class InputError(RequestError, ValueError):
    """A row, an option or a data file cannot be used as it is."""

    status, cause = 422, "invalid_input"


class UnknownModelError(InputError):
    """No loaded model has that name or version."""

    status, cause = 404, "unknown_model"


class TooLargeError(InputError):
    """A request is past a limit of size."""

    status, cause = 413, "too_large"


class UnsupportedError(InputError):
    """A body is compressed in an unknown way."""

    status = 415


class SlowRequestError(RequestError):
    """A body did not arrive in time."""

    status, cause = 408, "timeout"


class UnauthorizedError(RequestError):
    """The caller has no valid key."""

    status, cause = 401, "unauthorized"


class ForbiddenError(RequestError):
    """No keys are set, and the caller is not on this machine."""

    status, cause = 403, "unauthorized"


class OverloadedError(RequestError):
    """The queue is full."""

    status, cause = 429, "overloaded"

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = max(1, retry_after)


CAUSES = (
    "invalid_input",
    "unknown_model",
    "too_large",
    "timeout",
    "unauthorized",
    "overloaded",
    "internal",
)


class PolicyError(DemurError):
    """The operator's policy file cannot be read, or asks for what the models cannot do."""


class BundleError(DemurError):
    """A bundle is absent, damaged or of a newer format."""


class DeviceError(DemurError):
    """The device that was asked for does not work."""


class TrainingError(DemurError):
    """Training failed, and wrote nothing."""


class ServiceError(DemurError):
    """The service refused a request or, if `status` is None, could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def report_as_bundle_error(bundle: object) -> Iterator[None]:
    """Turn whatever loading raises into a BundleError, even a panic in a Rust extension."""
    try:
        yield
    except BundleError, DeviceError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:
        raise BundleError(
            f"{bundle} cannot be loaded: {type(error).__name__}: {str(error)[:300]}. If a newer "
            "demur wrote it, upgrade demur. Otherwise train it again."
        ) from error


class _BriefRepr(Repr):
    """Repr, less the steps whose cost grows with the value."""

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        return super().repr_dict(dict(islice(x.items(), self.maxdict + 1)), level)

    def repr_bytes(self, x: bytes, level: int) -> str:
        return self.repr_instance(x[: self.maxother], level)


_brief = _BriefRepr(maxstring=80, maxother=80, maxlist=12, maxlevel=2)


def show(value: object) -> str:
    """Quote a user's value for a message, cut short if it is long."""
    return _brief.repr(value)


def escape_surrogates(text: str) -> str:
    """Return `text` in a form that JSON can hold, even if it quotes bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence with the known name nearest to `name`, or else the known names."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(name[:200].casefold(), by_folded, n=1):
        return f"Did you mean {show(by_folded[nearest[0]])}?"
    return f"The choices are {show(list(by_folded.values()))}."


def describe_install(extra: str) -> str:
    """Return a sentence on how to add one of demur's extras, for either way of installing it."""
    return (
        f'In a clone of demur, run `pip install ".[{extra}]"` in its environment, or '
        f'`uv tool install --python 3.14 ".[{extra}]"`.'
    )

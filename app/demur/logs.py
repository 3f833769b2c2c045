"""Log one JSON object a line, or plain text to a terminal. No record holds an input value."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from time import monotonic

import orjson

_next_log_times: dict[str, float] = {}


class _Formatter(logging.Formatter):
    def __init__(self, *, structured: bool) -> None:
        super().__init__()
        self._structured = structured

    def format(self, record: logging.LogRecord) -> str:
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info and record.exc_info[0]:
            # An exception's message may quote the input, so only its type and its path are kept.
            fields["error"] = record.exc_info[0].__name__
            frames = traceback.extract_tb(record.exc_info[2])
            fields["traceback"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        message = record.getMessage().strip()
        if not self._structured:
            return " ".join(
                [f"{record.levelname}: {message}", *(f"{k}={v!r}" for k, v in fields.items())]
            )
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        common = {"time": moment, "level": record.levelname.lower(), "pid": record.process}
        message = message.encode(errors="replace").decode()
        return orjson.dumps(common | {"message": message} | fields).decode()


def log_failure(activity: str) -> None:
    """Log the exception being handled, at most once a second for each `activity`."""
    if (now := monotonic()) >= _next_log_times.get(activity, now):
        _next_log_times[activity] = now + 1
        logging.getLogger("demur").exception("%s failed", activity)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(structured=not sys.stderr.isatty()))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    # These quote the bytes that they stumble on.
    for name in ("python_multipart", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)

"""Open a text file, gzipped or not, and put what goes wrong with it in words."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from demur.errors import InputError, show


@contextmanager
def opened_text(path: Path, encoding: str) -> Iterator[tuple[IO[str], Callable[[], float]]]:
    """Yield the file, and what tells how much of it has been read."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"--encoding {show(encoding)} is unknown. Try cp1252 or utf-16.") from None
    try:
        with path.open("rb") as raw:
            size = path.stat().st_size
            stream: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            with io.TextIOWrapper(
                stream, "utf-8-sig" if name == "utf-8" else name, newline=""
            ) as file:
                yield file, lambda: raw.tell() / size if size else 0
    except UnicodeError:
        raise InputError(
            f"{path} is not {name.upper()} text. Save it as 'CSV UTF-8', or pass --encoding: "
            "cp1252 for Excel's plain CSV on a Western Windows, utf-16 for its 'Unicode Text'."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None

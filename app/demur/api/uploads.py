"""A multipart form, as the fields of a request: each file or `inputs` field is a row."""

from contextlib import suppress
from typing import Any

from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

from demur.errors import InputError, TooLargeError, show
from demur.schema.requests import MAX_ROWS

_NUMBERS = {"ood_level": float, "coverage": float, "threshold": float, "top_k": int}


def form_fields(body: bytes, content_type: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = {"inputs": []}
    try:
        for disposition, content in _parts(body, content_type):
            options = parse_options_header(disposition)[1]
            name = options.get(b"name", b"").decode()
            if b"filename" in options:
                fields["inputs"].append(content)
            elif name == "inputs":
                fields["inputs"].append(content.decode())
            else:
                fields[name] = text = content.decode()
                with suppress(KeyError, ValueError):  # Validation will name it.
                    fields[name] = _NUMBERS[name](text)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The multipart form cannot be read: {show(str(error))}.") from None
    if not fields["inputs"]:
        raise InputError("The form holds no file. With curl, pass -F inputs=@FILE.", ("inputs",))
    return fields


def _parts(body: bytes, content_type: bytes) -> list[tuple[bytes, bytes]]:
    """Return each part's Content-Disposition and content."""
    parts: list[tuple[bytes, bytes]] = []
    name, value, disposition, content = (bytearray() for _ in range(4))
    ended: list[bool] = []

    def into(buffer: bytearray) -> Any:
        return lambda data, start, end: buffer.extend(data[start:end])

    def end_header() -> None:
        if name.lower() == b"content-disposition":
            disposition[:] = value
        del name[:], value[:]

    def end_part() -> None:
        parts.append((bytes(disposition), bytes(content)))
        del disposition[:], content[:]
        if len(parts) > MAX_ROWS:
            raise TooLargeError(f"A form holds at most {MAX_ROWS:,} parts. Send several.")

    if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
        raise ValueError("its Content-Type names no boundary")
    MultipartParser(
        boundary,
        {
            "on_header_field": into(name),
            "on_header_value": into(value),
            "on_header_end": end_header,
            "on_part_data": into(content),
            "on_part_end": end_part,
            "on_end": lambda: ended.append(True),
        },
    ).write(body)
    if not ended:
        raise ValueError("it is cut short")
    return parts

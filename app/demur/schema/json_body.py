"""Parse a JSON request body, unless that would cost far more than a valid body of its size."""

from codecs import BOM_UTF8
from typing import Any

import numpy as np
from pydantic_core import from_json

from demur.arrays import Array
from demur.errors import InputError, TooLargeError, show
from demur.schema.requests import USAGE_HINT

MAX_CONTAINERS = 1_000_000

_MAX_TOP_LEVEL_KEYS = 32
# A million distinct keys take five times as long to parse as valid rows of the same size.
_MAX_OBJECT_KEYS = 50_000
_SMALL_BODY_BYTES = 2**16
_DENSITY_ALLOWANCE_BYTES = 2**19
_NOT_STRUCTURAL = bytes(set(range(256)) - set(b'"[]{}:'))


def read_object(content: bytes) -> dict[str, Any]:
    content = content.removeprefix(BOM_UTF8)
    if len(content) > _SMALL_BODY_BYTES:
        _check_structure(content)
    try:
        fields = from_json(content)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}. {USAGE_HINT}") from None
    if not isinstance(fields, dict):
        raise InputError(f"The body is {show(fields)}. {USAGE_HINT}")
    if len(fields) > _MAX_TOP_LEVEL_KEYS:
        raise InputError(f"The body has {len(fields):,} keys, which no request has. {USAGE_HINT}")
    return fields


def _check_structure(content: bytes) -> None:
    # Counts that include the text of strings are upper bounds, which is enough for most bodies.
    codes = np.frombuffer(content, np.uint8)
    array_count, object_count, key_count = (int(np.count_nonzero(codes == c)) for c in b"[{:")
    is_sparse = _fits_in_body(len(content), 0, array_count, object_count)
    if is_sparse and key_count <= _MAX_OBJECT_KEYS:
        return
    codes = _extract_structure(content)
    is_array, is_object = codes == ord("["), codes == ord("{")
    nested_count = int(np.count_nonzero(is_array[:-1] & (is_array | is_object)[1:]))
    flat_count = int(np.count_nonzero(is_array)) - nested_count
    if not _fits_in_body(len(content), flat_count, nested_count, int(np.count_nonzero(is_object))):
        raise TooLargeError(
            f"The body has over {MAX_CONTAINERS:,} arrays and objects, or more than rows of "
            f"{len(content):,} bytes can have. Check the shape of the rows, or send fewer."
        )
    if (key_count := _count_largest_object_keys(codes)) > _MAX_OBJECT_KEYS:
        raise InputError(
            f"An object in the body has {key_count:,} keys, and the limit is "
            f"{_MAX_OBJECT_KEYS:,}. Send a list with one object for each row."
        )


def _fits_in_body(body_bytes: int, flat_count: int, nested_count: int, object_count: int) -> bool:
    """In Python an array takes about 80 bytes and an object 200, so each needs bytes of body.

    The densest valid array is a pixel, `[0],`. Arrays of arrays are rare in valid rows.
    """
    min_bytes = 4 * flat_count + 12 * nested_count + 16 * object_count
    container_count = flat_count + nested_count + object_count
    return container_count <= MAX_CONTAINERS and min_bytes <= body_bytes + _DENSITY_ALLOWANCE_BYTES


def _extract_structure(content: bytes) -> Array:
    """Return the brackets, braces and colons that are outside strings."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    codes = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURAL), np.uint8)
    is_quote = codes == ord('"')
    return codes[~(np.logical_xor.accumulate(is_quote) | is_quote)]


def _count_largest_object_keys(codes: Array) -> int:
    is_open = codes == ord("{")
    # The parser refuses a depth above 200, so the wrap-around of uint8 hides nothing.
    depths = np.cumsum(is_open.view(np.uint8) - (codes == ord("}")), dtype=np.uint8)
    is_kept = is_open | (codes == ord(":"))
    # In the order of depth, each object's colons directly follow its opening brace.
    is_open = is_open[is_kept][np.argsort(depths[is_kept], kind="stable")]
    return int(np.diff(np.flatnonzero(is_open), append=len(is_open)).max(initial=1)) - 1

"""Open an image as cameras and browsers make them, and give it the pixels that a person sees."""

import base64
import io
import warnings
from contextlib import nullcontext
from os import PathLike
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from demur.arrays import Array
from demur.errors import show
from demur.inputs.cells import CellError
from demur.inputs.nested_arrays import get_nested_shape, read_number_array

MAX_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")

_SEND = "Send a PNG or JPEG in base64, or nested arrays of 0 to 255."
_HUGE = 16_000_000
_ONE_AT_A_TIME = Lock()
"""Decoding a huge image takes hundreds of megabytes."""
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_TOO_MANY = f"has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."

# Pillow warns of damaged metadata, and of sizes that `open_picture` refuses anyway.
warnings.filterwarnings("ignore", module=r"PIL\.")


def open_picture(value: object) -> Image.Image:
    """Read no more than the header. A string is base64, never a path or a URL."""
    if isinstance(value, Image.Image):
        return value
    if isinstance(value, str):
        value = decode_base64(value)
    if not isinstance(value, bytes | PathLike):
        return Image.fromarray(_pixel_array(value))
    name = "the image" if isinstance(value, bytes) else str(value)
    try:
        picture = Image.open(io.BytesIO(value) if isinstance(value, bytes) else value, "r", FORMATS)
    except Image.DecompressionBombError:
        raise CellError(f"{name} {_TOO_MANY}") from None
    except UnidentifiedImageError:
        raise CellError(f"{name} is damaged, or is not {', '.join(FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        cause = getattr(error, "strerror", None) or error
        raise CellError(f"{name} cannot be read: {cause}.") from None
    if picture.width * picture.height > MAX_PIXELS:
        picture.close()
        raise CellError(f"{name} {_TOO_MANY}")
    return picture


def pixels(picture: Image.Image, shape: tuple[int, ...]) -> Array:
    """Return uint8 of `shape`, (height, width, channels): upright, on white, and never cropped.

    This uses `picture` up.
    """
    height, width, channels = shape
    try:
        # A JPEG can be decoded at an eighth of its size, in a fraction of the time.
        picture.draft(None, (2 * max(height, width),) * 2)
        with _ONE_AT_A_TIME if picture.width * picture.height > _HUGE else nullcontext():
            ImageOps.exif_transpose(picture, in_place=True)
            flat = _opaque(_eight_bit(picture))
            mode = "L" if channels == 1 or flat.mode == "L" else "RGB"
            flat = flat if flat.mode == mode else flat.convert(mode)
            flat = flat.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
            picture.close()
    except Exception as error:
        name = getattr(picture, "filename", "") or "the image"
        raise CellError(f"{name} is damaged or cut short: {error}.") from None
    return np.broadcast_to(np.atleast_3d(np.asarray(flat)), shape)


def _eight_bit(picture: Image.Image) -> Image.Image:
    # Pillow's own conversion clips these at 255, which turns most of them white.
    if picture.mode.startswith("I;") or (picture.mode == "I" and np.asarray(picture).max() > 255):
        return Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    return picture


def _opaque(picture: Image.Image) -> Image.Image:
    if not picture.has_transparency_data:
        return picture
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    page = Image.new("RGB", picture.size, "white")
    page.paste(layer, mask=layer)
    return page


def decode_base64(text: str) -> bytes:
    payload = text.partition(",")[2] if text.startswith("data:") else text
    try:
        letters = payload.encode("ascii").translate(_URL_SAFE, b" \r\n=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except ValueError:
        raise CellError(
            f"{show(text)} is not base64, and paths and URLs are not opened. {_SEND}"
        ) from None


def _check_pixel_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or 0 in shape or shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise CellError(
            f"an image has the shape (height, width) or (height, width, channels), "
            f"not {shape}. Put each image in the list of rows."
        )


def _pixel_array(value: Any) -> Array:
    if not (shape := get_nested_shape(value)) and not hasattr(value, "__array__"):
        raise CellError(f"{show(value)} is not an image. {_SEND}")
    if shape:
        _check_pixel_shape(shape)
    try:
        array = read_number_array(value)
    except CellError as error:
        raise CellError(f"it is not an image: {error} {_SEND}") from None
    if array.dtype == bool or not array.ndim:
        raise CellError(f"{show(value)} is not an image. {_SEND}")
    _check_pixel_shape(array.shape)
    if array.shape[2:] == (1,):
        array = array[:, :, 0]
    if array.dtype == np.uint8:
        return array
    low, high = array.min(), array.max()
    if not 0 <= low <= high <= 255 or (high <= 1 and array.dtype.kind == "f" and (array % 1).any()):
        raise CellError(f"pixels run from 0 to 255, and these from {low:.3g} to {high:.3g}.")
    return np.asarray(array.round(), np.uint8)

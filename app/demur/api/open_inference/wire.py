"""Tensors as JSON, or in the protocol's binary extension.

There a header gives the JSON's length, and little-endian tensors follow it in order. Each element
of a BYTES tensor has a length of four bytes before it.
"""

import math
import struct
from collections import Counter
from types import NoneType
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from demur.api.exchange import Reply
from demur.arrays import Array
from demur.errors import InputError, show
from demur.inputs.nested_arrays import flatten_cells, get_nested_shape
from demur.schema.json_body import read_object

JSON_LENGTH = b"inference-header-content-length"
_TYPES = {"BOOL": np.dtype(bool), "BYTES": np.dtype(object)} | {
    f"{name}{bits}": np.dtype(f"<{code}{bits // 8}")
    for name, code, sizes in (
        ("UINT", "u", (8, 16, 32, 64)),
        ("INT", "i", (8, 16, 32, 64)),
        ("FP", "f", (16, 32, 64)),
    )
    for bits in sizes
}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_LENGTH = struct.Struct("<I")
_MOST_STRINGS = 1_000_000
_MAX_PARAMETERS = 32


def _check_parameter_count(parameters: Any) -> Any:
    # pydantic checks a dict's max_length only after it has validated every item.
    if isinstance(parameters, dict) and len(parameters) > _MAX_PARAMETERS:
        raise ValueError(f"there are at most {_MAX_PARAMETERS} parameters")
    return parameters


Parameters = Annotated[
    dict[str, bool | int | float | str],
    Field(max_length=_MAX_PARAMETERS, fail_fast=True),
    BeforeValidator(_check_parameter_count),
]


class RequestInput(BaseModel):
    name: str
    shape: list[Annotated[int, Field(ge=0, le=2**31)]] = Field(
        min_length=1, max_length=8, fail_fast=True
    )
    datatype: str = Field(json_schema_extra={"enum": list(_TYPES)})
    parameters: Parameters | None = None
    data: list[Any] | None = None


class RequestOutput(BaseModel):
    name: str
    parameters: Parameters | None = None


class InferRequest(BaseModel):
    id: str | None = None
    parameters: Parameters | None = None
    inputs: list[RequestInput] = Field(min_length=1, max_length=10_000, fail_fast=True)
    outputs: list[RequestOutput] | None = Field(None, max_length=100, fail_fast=True)


def datatype_of(tensor: Array) -> str:
    return _NAMES[tensor.dtype]


def read_header(body: bytes, json_length: bytes | None) -> tuple[InferRequest, memoryview]:
    """Return the JSON part of a request, and the binary data that follows it."""
    end = len(body)
    if json_length is not None:
        if not (json_length.isdigit() and len(json_length) < 10 and int(json_length) <= end):
            raise InputError(
                f"Inference-Header-Content-Length must be from 0 to the body's {end:,}."
            )
        end = int(json_length)
    fields = read_object(body[:end])
    try:
        request = InferRequest.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"]))[:100] or "The body"
        raise InputError(f"{location}: {problem['msg']}.") from None
    for name, count in Counter(given.name for given in request.inputs).most_common(1):
        if count > 1:
            raise InputError(f"Two inputs are named {show(name)}.")
    return request, memoryview(body)[end:]


def read_tensors(request: InferRequest, rest: memoryview) -> dict[str, Array]:
    tensors = {}
    for given in request.inputs:
        try:
            tensors[given.name], rest = _read_tensor(given, rest)
        except (ValueError, TypeError, OverflowError, RuntimeError, struct.error) as error:
            raise InputError(
                f"Input {show(given.name)} is not {show(given.datatype)} of the shape "
                f"{given.shape}: {show(str(error))}."
            ) from None
    if rest:
        raise InputError(
            f"The body has {len(rest):,} bytes more than its inputs' binary_data_size."
        )
    return tensors


def _read_json_data(data: list[Any], dtype: np.dtype[Any], shape: list[int]) -> Array:
    """Return `data` as `dtype`, except that floats keep all their digits and null is missing."""
    data_shape = get_nested_shape(data)
    if (count := math.prod(data_shape)) != math.prod(shape):
        raise ValueError(f"its data has {count:,} elements")
    flat = flatten_cells(data, data_shape)
    if dtype.kind == "f":
        return np.fromiter(flat, np.float64, count).reshape(shape)
    cells: Array = np.fromiter(flat, object, count).reshape(shape)
    if dtype.hasobject:
        return cells
    if not set(map(type, flat)) <= {int, float, bool, NoneType}:
        raise ValueError("its data holds something else than numbers")
    is_present = np.not_equal(cells, np.array(None))
    with np.errstate(invalid="ignore"):
        values = cells[is_present].astype(dtype)
    if (values != cells[is_present]).any():
        raise ValueError("its data holds a number that the datatype cannot")
    if is_present.all():
        return values.reshape(shape)
    cells[is_present] = values
    return cells


def _read_tensor(given: RequestInput, rest: memoryview) -> tuple[Array, memoryview]:
    if (dtype := _TYPES.get(given.datatype)) is None:
        raise ValueError("there is no such datatype")
    if (size := (given.parameters or {}).get("binary_data_size")) is None:
        if given.data is None:
            raise ValueError("it has neither data nor a binary_data_size")
        return _read_json_data(given.data, dtype, given.shape), rest
    if type(size) is not int or not 0 <= size <= len(rest):
        raise ValueError(f"its binary_data_size is not within the {len(rest):,} bytes that follow")
    if not dtype.hasobject:
        return np.frombuffer(rest[:size], dtype).reshape(given.shape), rest[size:]
    if (count := math.prod(given.shape)) > _MOST_STRINGS:
        raise ValueError(f"a tensor holds at most {_MOST_STRINGS:,} strings")
    elements, start = np.empty(count, object), 0
    for index in range(count):
        [length] = _LENGTH.unpack_from(rest[:size], start)
        start += _LENGTH.size + length
        elements[index] = bytes(rest[start - length : start])
    if start != size:
        raise ValueError("its strings' lengths do not add up to its binary_data_size")
    return elements.reshape(given.shape), rest[size:]


def write_response(fields: dict[str, Any], tensors: dict[str, Array], binary: set[str]) -> Reply:
    outputs, parts = [], []
    for name, tensor in tensors.items():
        output: dict[str, Any] = {
            "name": name,
            "datatype": datatype_of(tensor),
            "shape": tensor.shape,
        }
        if name in binary:
            parts.append(_packed(tensor))
            output["parameters"] = {"binary_data_size": len(parts[-1])}
        else:
            output["data"] = tensor.ravel().tolist()
        outputs.append(output)
    head = orjson.dumps(fields | {"outputs": outputs})
    if not parts:
        return Reply(head)
    length = (JSON_LENGTH, b"%d" % len(head))
    return Reply(b"".join([head, *parts]), 200, b"application/octet-stream", (length,))


def _packed(tensor: Array) -> bytes:
    if tensor.dtype != object:
        return tensor.tobytes()
    texts = tensor.ravel().tolist()
    packed = {text: _LENGTH.pack(len(own := text.encode())) + own for text in set(texts)}
    return b"".join(map(packed.__getitem__, texts))

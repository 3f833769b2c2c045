"""A model's rows and answers, as the protocol's tensors."""

import math
from typing import Any

import numpy as np
import orjson

from demur.api.open_inference.wire import RequestInput
from demur.arrays import Array
from demur.errors import InputError, show
from demur.inputs.cells import is_nan
from demur.inputs.encoder import Rows
from demur.inputs.table_encoder import ColumnRows, TableEncoder
from demur.predictor import Predictor
from demur.runtime.batch import Answered
from demur.schema.base import label_key
from demur.schema.manifest import InputSchema, Manifest
from demur.schema.media import TRUNCATED_CELL
from demur.scoring.classification import ClassAnswer

type Description = dict[str, Any]


def _tensor(name: str, datatype: str, *shape: int) -> Description:
    return {"name": name, "datatype": datatype, "shape": [-1, *shape]}


def describe_inputs(schema: InputSchema) -> list[Description]:
    if schema.kind == "tensor":
        return [_tensor("inputs", "FP32", *schema.shape)]
    if schema.kind != "table":
        return [_tensor("inputs", "BYTES")]
    if all(column.kind == "number" for column in schema.columns):
        return [_tensor("inputs", "FP64", len(schema.columns))]
    return [_tensor(c.name, "FP64" if c.kind == "number" else "BYTES") for c in schema.features]


def describe_outputs(manifest: Manifest) -> list[Description]:
    head = manifest.head
    if head.task == "classification":
        outputs = [
            _tensor("prediction", "BYTES"),
            _tensor("probabilities", "FP32", len(head.labels)),
            _tensor("prediction_set", "BOOL", len(head.labels)),
            *(_tensor(name, "FP64") for name in ("aleatoric", "epistemic", "evidence")),
        ]
    else:
        names = ("prediction", "low", "high", "aleatoric", "epistemic")
        outputs = [_tensor(name, "FP64", len(head.targets)) for name in names]
    outputs += [_tensor("is_ood", "BOOL"), _tensor("p_value", "FP64"), _tensor("score", "FP64")]
    outputs.append(_tensor("reasons", "BYTES"))
    return outputs + [_tensor("truncated", "BOOL")] * (manifest.inputs.kind == "text")


def check_inputs(predictor: Predictor, inputs: list[RequestInput]) -> None:
    """Refuse names and shapes that cannot fit the model, before any of the data is read.

    One tensor of any name holds whole rows. A table may instead come as a tensor a column.
    """
    schema, encoder, first = predictor.manifest.inputs, predictor.encoder, inputs[0]
    row_count, *row_shape = first.shape
    encoder.check_row_count(row_count)
    if any(0 in given.shape for given in inputs):
        raise InputError("An input is empty. Send at least one row.")
    if isinstance(encoder, TableEncoder):
        if not _is_by_column(schema, inputs):
            if len(row_shape) != 1:
                raise InputError(
                    f"Input {show(first.name)} has the shape {first.shape}, not (rows, columns). "
                    "Or send a tensor for each column, by its name."
                )
            encoder.select_features(np.broadcast_to(0, row_shape), 0)
            return
        encoder.select_features({given.name: None for given in inputs}, 0)
        expected: tuple[int, ...] = (row_count,)
    elif len(inputs) > 1:
        raise InputError(f"This model takes one input, not {show([i.name for i in inputs])}.")
    elif schema.kind == "tensor":
        expected = (row_count, *schema.shape)
    elif schema.kind == "image" and first.datatype != "BYTES":
        if len(row_shape) not in (2, 3) or math.prod(row_shape[2:]) > 4:
            raise InputError(
                f"Input {show(first.name)} has the shape {first.shape}, not (rows, height, width) "
                "or (rows, height, width, channels)."
            )
        return
    else:
        expected = (row_count,)
    for given in inputs:
        # One value a row may have trailing axes of length 1.
        is_column = len(expected) == 1 and math.prod(given.shape) == given.shape[0] == row_count
        if not (is_column or tuple(given.shape) == expected):
            raise InputError(
                f"Input {show(given.name)} has the shape {tuple(given.shape)}, not {expected}."
            )


def _is_by_column(schema: InputSchema, inputs: list[RequestInput]) -> bool:
    first, *others = inputs
    return schema.kind == "table" and (
        bool(others)
        or (math.prod(first.shape[1:]) == 1 and any(c.name == first.name for c in schema.columns))
    )


def to_rows(schema: InputSchema, inputs: list[RequestInput], tensors: dict[str, Array]) -> Rows:
    """Return the rows in the tensors of `inputs`, which `check_inputs` has accepted."""
    if _is_by_column(schema, inputs):
        return ColumnRows({name: _decode_strings(cells.ravel()) for name, cells in tensors.items()})
    [tensor] = tensors.values()
    if tensor.dtype != object:
        return tensor
    if schema.kind != "table" and tensor.size == len(tensor):
        tensor = tensor.ravel()
    return list((tensor if schema.kind == "image" else _decode_strings(tensor)).tolist())


def _decode_strings(tensor: Array) -> Array:
    def decode_cell(cell: Any) -> Any:
        return cell.decode() if isinstance(cell, bytes) else None if is_nan(cell) else cell

    try:
        return np.frompyfunc(decode_cell, 1, 1)(tensor) if tensor.dtype == object else tensor
    except UnicodeDecodeError as error:
        raise InputError(f"A BYTES element is not UTF-8: {error.reason}.") from None


def outputs_of(answered: Answered, rows: slice, names: list[str]) -> dict[str, Array]:
    """A rejected row has an empty label, an empty set, and NaN for what is withheld."""
    decision, predictor = answered.decision, answered.predictor
    answer, head = decision.answer, predictor.manifest.head
    is_ood = decision.is_ood[rows]
    kept = ~is_ood[:, None] | (decision.policy.on_ood == "flag")
    tensors = {"is_ood": is_ood, "p_value": decision.p_value[rows], "score": decision.score[rows]}
    if isinstance(answer, ClassAnswer):
        assert head.task == "classification"
        labels = np.array([*map(label_key, head.labels), ""], object)
        tensors |= {
            "prediction": labels[np.where(kept[:, 0], answer.predicted[rows], -1)],
            "probabilities": np.where(kept, answer.probabilities[rows], np.nan).astype(np.float32),
            "prediction_set": answer.in_set[rows] & kept,
            "aleatoric": answer.aleatoric[rows, 0],
            "epistemic": answer.epistemic[rows, 0],
            "evidence": answer.evidence[rows],
        }
    else:
        withheld = {"prediction": answer.mean, "low": answer.low, "high": answer.high}
        tensors |= {name: np.where(kept, values[rows], np.nan) for name, values in withheld.items()}
        tensors |= {"aleatoric": answer.aleatoric[rows], "epistemic": answer.epistemic[rows]}
    if "reasons" in names:
        tensors["reasons"] = reasons = np.full(len(is_ood), "[]", object)
        if decision.policy.reasons and is_ood.any():
            explained = predictor.decider.explain(decision.cells[rows][is_ood])
            reasons[is_ood] = [orjson.dumps(own).decode() for own in explained]
    if "truncated" in names:
        tensors["truncated"] = decision.cells[rows, TRUNCATED_CELL] > 0
    return {name: tensors[name] for name in names}

"""Turn a network of your own into a calibrated bundle, in one call.

`x` is uint8 images, which reach the network as (rows, channels, height, width) in 0 to 1, or any
other array of numbers, which reaches it as float32 of the same shape.
"""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from demur.errors import InputError
from demur.inputs.files.chunks import TEXT
from demur.inputs.files.column_types import typed_column
from demur.inputs.files.images import target_columns
from demur.inputs.table import Table
from demur_training.problem import OwnNetwork, Problem
from demur_training.python_data import (
    SOURCE,
    as_array,
    frame_columns,
    in_order,
    read_inputs,
    target_names,
)
from demur_training.targets import Task, array_task
from demur_training.workflows.publishing import model_folder
from demur_training.workflows.training import train_on

type Folder = str | PathLike[str]
type HeldOut = tuple[Any, Any] | None


def train_network(
    network: nn.Module,
    x: Any,
    y: Any,
    out: Folder,
    *,
    task: Task | None = None,
    epochs: int | None = None,
    seed: int = 0,
) -> Path:
    """Train a copy of `network`, which gives one output for each class or target.

    Classes are learned by the DAPPr loss, and targets by squared error and then a VIDS head.
    Return the new version's folder in `out`, which is `models/NAME`.
    """
    return _write(OwnNetwork(network, "train", epochs=epochs), x, y, out, None, task, seed)


def export_network(
    network: nn.Module, x: Any, y: Any, out: Folder, *, held_out: HeldOut, seed: int = 0
) -> Path:
    """Serve the logits of a classifier that was trained on `x` with `dappr_loss`.

    `held_out` is (x, y) that it never saw. Its logits are in the sorted order of the labels.
    """
    return _write(OwnNetwork(network, "logits"), x, y, out, held_out, "classification", seed)


def fit_head(
    network: nn.Module | Folder,
    x: Any,
    y: Any,
    out: Folder,
    *,
    held_out: HeldOut,
    layer: str | None = None,
    task: Task | None = None,
    seed: int = 0,
) -> Path:
    """Fit a DAPPr or VIDS head on the features of a trained module, or of an ONNX file.

    `held_out` is (x, y) that the network never saw, or None if it saw no row of `x`. `layer` names
    the submodule or ONNX output with the features; by default they enter the last linear layer.
    """
    module = network if isinstance(network, nn.Module) else Path(network)
    return _write(OwnNetwork(module, "features", layer), x, y, out, held_out, task, seed)


def pose(
    x: Any, y: Any, backbone: OwnNetwork | str | None, task: Task | None, seed: int
) -> tuple[Table, Problem]:
    """Return the table and the options that `demur train` would have been given."""
    is_own = isinstance(backbone, OwnNetwork)
    if isinstance(backbone, OwnNetwork) and not isinstance(backbone.module, nn.Module | Path):
        raise InputError(f"The network is a {type(backbone.module).__name__}, not a torch module.")
    if isinstance(backbone, OwnNetwork) and isinstance(backbone.module, torch.jit.ScriptModule):
        raise InputError("TorchScript hides a network's layers. Pass the module itself, or ONNX.")
    if y is None:
        raise InputError("y is None. Give each row of x a label or a target.")
    table, media = read_inputs(x, for_network=is_own)
    targets, features = target_names(y), list(table.columns)
    if both := set(targets) & set(features):
        raise InputError(f"{min(both)!r} is in both x and y. Drop it from x, or rename one.")
    if backbone and not media:
        raise InputError("A pretrained backbone takes texts or images, and x is a table.")
    keys = {} if media else frame_columns(x)
    codes = [name for name, key in keys.items() if str(x[key].dtype) == "category"]
    for name in [] if media else features:
        if (cells := table.columns[name]).dtype == object:
            table.columns[name] = typed_column(cells.astype(TEXT), name, table, None)
    table.columns.update(target_columns(SOURCE, targets, as_array(y), len(table)))
    return table, Problem(
        targets,
        task or array_task(table, targets),
        keep=[] if media else [name for name in features if name not in codes],
        categories=codes,
        infer_time=False,
        seed=seed,
        media=media,
        column=SOURCE,
        backbone=backbone,
    )


def _write(
    own: OwnNetwork, x: Any, y: Any, out: Folder, held_out: HeldOut, task: Task | None, seed: int
) -> Path:
    seen_rows = 0
    if held_out is not None:
        fresh = map(
            in_order, held_out, (list(frame_columns(x)), list(frame_columns(y))), strict=True
        )
        x, y, fresh_x, fresh_y = map(as_array, (x, y, *fresh))
        if (x.shape[1:], x.dtype == np.uint8) != (fresh_x.shape[1:], fresh_x.dtype == np.uint8):
            raise InputError(
                f"x is {x.dtype} of the shape {x.shape}, and held_out's is {fresh_x.dtype} of "
                f"{fresh_x.shape}. Give both rows of one kind."
            )
        if len(x) != len(y) or y.shape[1:] != fresh_y.shape[1:]:
            raise InputError(f"y has the shape {y.shape}, which suits neither x nor held_out.")
        seen_rows = len(x)
        x, y = np.concatenate([x, fresh_x]), np.concatenate([y, fresh_y])
    table, problem = pose(x, y, own, task, seed)
    folder = model_folder(Path(out))
    return train_on(table, replace(problem, seen_rows=seen_rows), folder)

"""Export a torch module or an ONNX file as an extractor."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from demur.engine.session import Session
from demur.errors import BundleError, InputError, show, suggest
from demur.schema.media import MediaSchema
from demur_training.export import export
from demur_training.media.adapters import (
    FlatFeatures,
    InputView,
    NetworkInput,
    coarse,
    flat_features,
    network_input,
)
from demur_training.media.extractor import Extractor, View
from demur_training.media.onnx_graphs import beside, chain
from demur_training.support.directions import unit

_MOST_FEATURES = 4_096


class Tapped(nn.Module):
    """Runs a module and keeps what flows through it.

    The features are the output of `layer`, or else the input of the last linear layer to run.
    `inner` names further layers whose outputs the gate is to see.
    """

    def __init__(
        self,
        module: nn.Module,
        *,
        logits: bool,
        layer: str | None = None,
        inner: tuple[View, ...] = (),
    ) -> None:
        super().__init__()
        self.module, self.logits, self.layer, self.inner = module, logits, layer, inner
        names = [name for name, _ in module.named_modules() if name]
        if layer and layer not in names:
            raise InputError(f"The network has no layer {show(layer)}. {suggest(layer, names)}")

    def views(self, inputs: Tensor) -> dict[View, Tensor]:
        seen: dict[str, Tensor] = {}

        def keep(name: str, part: nn.Module) -> Any:
            def hook(_: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
                if name in self.inner:
                    seen[name] = unit(coarse(output))
                if name == self.layer or (not self.layer and isinstance(part, nn.Linear)):
                    seen["features"] = flat_features(output if self.layer else arguments[0]).clone()

            return part.register_forward_hook(hook)

        hooks = [keep(name, part) for name, part in self.module.named_modules()]
        try:
            output = self.module(network_input(inputs))
        finally:
            for hook in hooks:
                hook.remove()
        views: dict[View, Tensor] = {"features": seen.get("features", output)}
        views["features"] = flat_features(views["features"])
        views |= {name: seen[name] for name in self.inner}
        return views | ({"logits": output} if self.logits else {})

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        return {"features": torch.cat(list(self.views(inputs).values()), dim=1)}


def require_it_runs(module: nn.Module, probe: Tensor) -> None:
    inputs = network_input(probe)
    try:
        with torch.no_grad():
            output = module.eval()(inputs)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The network fails on a float32 batch of the shape {tuple(inputs.shape)}: {error}"
        ) from error
    if not isinstance(output, Tensor):
        raise InputError(f"The network must return one tensor, not a {type(output).__name__}.")


def torch_extractor(name: str, schema: MediaSchema, tapped: Tapped, probe: Tensor) -> Extractor:
    tapped = tapped.cpu().eval().requires_grad_(False)
    # For frozen weights torch's attention takes a shortcut, which it cannot export.
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        widths = {view: values.shape[1] for view, values in tapped.views(probe).items()}
        return _checked(Extractor(name, schema, export(tapped, probe, heavy=True), widths))
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)


def onnx_extractor(path: Path, output: str | None, schema: MediaSchema, probe: Tensor) -> Extractor:
    try:
        model = onnx.load(path)
    except Exception as error:  # protobuf's, or the file system's.
        raise InputError(f"Cannot read {path} as ONNX: {error}") from None
    weights = {weight.name for weight in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    outputs = {value.name: value for value in model.graph.output}
    if len(inputs) != 1:
        raise InputError(f"{path} must have one input, not {show([i.name for i in inputs])}.")
    if output not in outputs and (output or len(outputs) > 1):
        raise InputError(f"Set `layer` to the output of {path} with the features: {list(outputs)}.")
    for values, kept in (
        (model.graph.input, inputs[0]),
        (model.graph.output, outputs[output or next(iter(outputs))]),
    ):
        for value in [value for value in values if value.name != kept.name]:
            values.remove(value)
    graph = chain(export(NetworkInput(), probe, heavy=True), model.SerializeToString())
    try:
        [found] = Session(graph, probe.numpy(), "cpu").run(probe.numpy()).values()
    except BundleError as error:
        shape = ("rows", *network_input(probe).shape[1:])
        raise InputError(
            f"{path} must take float32 of the shape {shape}, for any number of rows. {error}"
        ) from None
    raw = torch.from_numpy(found)
    graph = chain(graph, export(FlatFeatures(), raw, heavy=True))
    return _checked(Extractor(path.name, schema, graph, {"features": flat_features(raw).shape[1]}))


def with_input_view(extractor: Extractor, probe: Tensor) -> Extractor:
    """Let the gate see the input too, since a network may map garbage onto a usual row."""
    width = InputView()(probe)["view"].shape[1]
    graph = beside(extractor.graph, export(InputView(), probe, heavy=True))
    return replace(extractor, graph=graph, widths=extractor.widths | {"input": width})


def _checked(extractor: Extractor) -> Extractor:
    if (width := extractor.widths["features"]) > _MOST_FEATURES:
        raise InputError(
            f"The network gives {width:,} features, and the limit is {_MOST_FEATURES:,}. "
            "Set `layer` to a narrower one."
        )
    return extractor

"""Join ONNX graphs that each have one input: one after another, or side by side."""

import onnx
from onnx import compose, helper, version_converter

from demur.errors import InputError

_STANDARD = ("", "ai.onnx")


def chain(*graphs: bytes) -> bytes:
    """Feed each graph's first output to the next. The outputs are the last graph's."""
    names = [output.name for output in onnx.load_from_string(graphs[-1]).graph.output]
    models = _prefixed(graphs)
    sources = ["inputs", *(model.graph.output[0].name for model in models)]
    outputs = [_renamed(*pair) for pair in zip(models[-1].graph.output, names, strict=True)]
    last = [
        helper.make_node("Identity", [output.name], [name])
        for output, name in zip(models[-1].graph.output, names, strict=True)
    ]
    return _assembled(models, sources, last, outputs)


def beside(*graphs: bytes) -> bytes:
    """Feed all graphs one input, and put their outputs, each (rows, width), side by side."""
    models = _prefixed(graphs)
    parts = [model.graph.output[0].name for model in models]
    output = helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["rows", None])
    last = [helper.make_node("Concat", parts, ["features"], axis=1)]
    return _assembled(models, ["inputs"] * len(models), last, [output])


def _prefixed(graphs: tuple[bytes, ...]) -> list[onnx.ModelProto]:
    models = [onnx.load_from_string(graph) for graph in graphs]
    newest = max(map(_opset, models))
    try:
        models = [
            model if _opset(model) == newest else version_converter.convert_version(model, newest)
            for model in models
        ]
    except RuntimeError as error:
        raise InputError(f"The ONNX graph cannot be brought to opset {newest}: {error}") from None
    return [compose.add_prefix(model, f"{i}/", inplace=True) for i, model in enumerate(models)]


def _opset(model: onnx.ModelProto) -> int:
    return max(int(entry.version) for entry in model.opset_import if entry.domain in _STANDARD)


def _renamed(value: onnx.ValueInfoProto, name: str) -> onnx.ValueInfoProto:
    return helper.make_value_info(name, value.type)


def _assembled(
    models: list[onnx.ModelProto],
    sources: list[str],
    last: list[onnx.NodeProto],
    outputs: list[onnx.ValueInfoProto],
) -> bytes:
    nodes = []
    for model, source in zip(models, sources, strict=False):
        nodes += [helper.make_node("Identity", [source], [model.graph.input[0].name])]
        nodes += model.graph.node
    graph = helper.make_graph(
        [*nodes, *last],
        "demur",
        [_renamed(models[0].graph.input[0], "inputs")],
        outputs,
        [weight for model in models for weight in model.graph.initializer],
    )
    domains = {entry.domain: entry for model in models for entry in model.opset_import}
    whole = helper.make_model(
        graph,
        opset_imports=list(domains.values()),
        ir_version=max(model.ir_version for model in models),
        functions=[function for model in models for function in model.functions],
    )
    return bytes(whole.SerializeToString())

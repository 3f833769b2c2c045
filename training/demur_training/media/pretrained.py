"""Export a Hugging Face model as an extractor."""

import json
from collections import Counter
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from demur.arrays import PADDING
from demur.errors import DemurError, InputError, describe_install, show
from demur.inputs.text_encoder import TextEncoder, scripts_of
from demur.schema.media import ImageSchema, TextSchema
from demur_training.export import export
from demur_training.media.extractor import Extractor
from demur_training.support.directions import unit

DEFAULT_FOR_TEXT = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_FOR_PHOTOS = "facebook/dinov2-small"

_MOST_WEIGHTS = 450_000_000  # An ONNX file holds at most 2 GB.
_MOST_TOKENS = 512
_SCRIPT_SHARE = 0.02


class _ImageFeatures(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, settings: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        normalises = settings.get("do_normalize", True)
        self.register_buffer(
            "mean", 255 * torch.tensor(settings["image_mean"] if normalises else 0)
        )
        self.register_buffer("std", 255 * torch.tensor(settings["image_std"] if normalises else 1))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        scaled = ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2)
        output = self.model(pixel_values=scaled)
        pooled = getattr(output, "pooler_output", None)
        return {"features": output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)}


class _TextFeatures(nn.Module):
    def __init__(self, model: nn.Module, pad: int, *, first_token: bool) -> None:
        super().__init__()
        self.model, self.pad, self.first_token = model, pad, first_token

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        present = tokens != PADDING
        ids = torch.where(present, tokens.long(), self.pad)
        # Left to make this mask itself, transformers would trace a shortcut for unpadded texts.
        mask = (~present).float()[:, None, None, :] * -1e9
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        pooled = states[:, 0] if self.first_token else (states * present[:, :, None]).sum(dim=1)
        return {"features": unit(pooled)}


def image_extractor(name: str, column: str) -> Extractor:
    model = _model(name, "pixel_values")
    settings = _settings(name, "preprocessor_config.json")
    size = settings.get("crop_size") or settings.get("size")
    if not size or (settings.get("do_normalize", True) and "image_mean" not in settings):
        raise InputError(f"{name} has no preprocessor_config.json with a size and an image_mean.")
    if isinstance(size, int) or "height" not in size:
        size = dict.fromkeys(
            ("height", "width"), size if isinstance(size, int) else size["shortest_edge"]
        )
    schema = ImageSchema(column=column, height=size["height"], width=size["width"], channels=3)
    probe = torch.randint(256, (3, *schema.shape), dtype=torch.uint8)
    return _exported(name, schema, _ImageFeatures(model, settings), probe)


def text_extractor(name: str, column: str, texts: Iterable[str]) -> Extractor:
    """`texts` are the training rows, from which the usual scripts are taken."""
    model = _model(name, "input_ids")
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    longest = _settings(name, "sentence_bert_config.json").get("max_seq_length", _MOST_TOKENS)
    longest = min(longest, loaded.model_max_length, model.config.max_position_embeddings)
    main = Counter(max(found, key=found.__getitem__) for t in texts if (found := scripts_of(t)))
    scripts = sorted(s for s, count in main.items() if count >= _SCRIPT_SHARE * main.total())
    schema = TextSchema(column=column, max_tokens=longest, scripts=scripts)
    tokenizer = loaded.backend_tokenizer.to_str().encode()
    samples = ["a", "how sure is it?", "it says how unsure it is, and why " * 2]
    tokens = TextEncoder(schema, tokenizer).encode_rows(samples)["tokens"]
    first = _settings(name, "1_Pooling/config.json").get("pooling_mode_cls_token", False)
    module = _TextFeatures(model, loaded.pad_token_id or 0, first_token=first)
    return _exported(name, schema, module, torch.from_numpy(tokens[:, :40].copy()), tokenizer)


def _exported(
    name: str,
    schema: ImageSchema | TextSchema,
    module: nn.Module,
    probe: Tensor,
    tokenizer: bytes = b"",
) -> Extractor:
    graph = export(module, probe, heavy=True)
    width = module(probe[:1])["features"].shape[1]
    shown = Path(name).resolve().name if Path(name).is_dir() else name
    return Extractor(shown, schema, graph, {"features": width}, tokenizer)


def _model(name: str, takes: str) -> Any:
    if find_spec("transformers") is None:
        raise DemurError(
            "Texts and photos need demur's `pretrained` extra (transformers not found). "
            + describe_install("pretrained")
        )
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(
            name,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # The hub's errors share no base.
        raise InputError(
            f"Cannot load the backbone {show(name)}: {str(error).splitlines()[0]} "
            "--backbone takes a Hugging Face name, or a folder that holds such a model."
        ) from None
    is_decoder = takes == "input_ids" and not hasattr(model, "embeddings")
    if model.main_input_name != takes or is_decoder:
        wanted = f"a text encoder, such as {DEFAULT_FOR_TEXT}"
        if takes == "pixel_values":
            wanted = f"an image model, such as {DEFAULT_FOR_PHOTOS}"
        raise InputError(f"--backbone must be {wanted}, and {name} is not.")
    if (weights := model.num_parameters()) > _MOST_WEIGHTS:
        raise InputError(f"{name} has {weights:,} weights; the limit is {_MOST_WEIGHTS:,}.")
    if any(key.startswith("pooler.") for key in loading["missing_keys"]):
        model.pooler = None  # It was never trained.
    return model.eval().requires_grad_(False)


def _settings(name: str, file: str) -> dict[str, Any]:
    """Return one of the model's JSON files, or nothing if it has no such file."""
    from transformers.utils import cached_file

    try:
        return dict(json.loads(Path(str(cached_file(name, file))).read_bytes()))
    except OSError:
        return {}

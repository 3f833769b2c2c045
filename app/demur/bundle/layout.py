"""Where things lie: `<models>/<name>/<version>/{manifest.json, model.onnx, report.html}`."""

import re
from pathlib import Path

MANIFEST = "manifest.json"
GRAPH = "model.onnx"
TOKENIZER = "tokenizer.json"
REPORT = "report.html"
POLICY = "policy.toml"
"""The operator's, beside the models' folders."""

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""A name is a folder, a URL segment and a metric label, so it is plain in all three."""


def versions(model_folder: Path) -> list[Path]:
    """Return a model's version folders, newest first."""
    if not model_folder.is_dir():
        return []
    found = [path for path in model_folder.iterdir() if re.fullmatch(r"[1-9][0-9]*", path.name)]
    return sorted(found, key=lambda path: int(path.name), reverse=True)

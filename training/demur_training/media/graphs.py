"""Fit the head and the distances on frozen features, and put the extractor in front of them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from demur.bundle.reader import Bundle
from demur.engine.session import Session
from demur.errors import TrainingError
from demur.inputs.choice import encoder_for
from demur_training.dappr.classifier import fit_classifier
from demur_training.dappr.loss import alpha_of, bounded
from demur_training.job import Job, Rows
from demur_training.media.extractor import Extractor
from demur_training.media.features import FeatureDataset
from demur_training.media.onnx_graphs import chain
from demur_training.networks.backbones import CLASSIFIER_HIDDEN, FeatureBackbone
from demur_training.recipe import OWN_DOUBT
from demur_training.support.directions import Direction, DirectionSupport, ViewDistance
from demur_training.vids.regressor import fit_regressor

_SAMPLE_ROWS = 20_000
_HIDDEN_CENTROIDS = 512
_CHECKED_ROWS = 4


class KeptLogits(nn.Module):
    """Stands in for a head where the network's own logits were trained by the DAPPr loss."""

    def __init__(self, extractor: Extractor, rows: int) -> None:
        super().__init__()
        self.view, self.exponential = extractor.views["logits"], extractor.exponential
        self.rows = rows

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        alpha = alpha_of(inputs[:, self.view], exponential=self.exponential)
        return (bounded(alpha, self.rows) if self.exponential else alpha,)


class FeatureGraph(nn.Module):
    """An extractor's output to the same named outputs that a table's graph has."""

    hidden_centre: Tensor

    def __init__(self, job: Job, extractor: Extractor, head: nn.Module) -> None:
        super().__init__()
        self.head, self.views = head, extractor.views
        self.classifies = job.train.truth.ndim == 1
        # A network that was trained on these very classes is sure of whatever it is shown.
        self.doubts = job.recipe.plain or (self.classifies and "logits" not in self.views)
        self.support, self.hidden, self.earlier = None, None, nn.ModuleDict()
        if job.recipe.plain:
            return
        sample = _balanced_sample(job.train) if self.classifies else job.train.sample(_SAMPLE_ROWS)
        classes = sample.truth if self.classifies else torch.zeros_like(sample.truth[:, 0])
        features = sample.inputs[:, self.views["features"]]
        self.support = DirectionSupport(features, classes, collapsed="logits" in self.views)
        if self.doubts:
            hidden = _hidden_layer(head(sample.inputs))
            self.register_buffer("hidden_centre", hidden.mean(dim=0))
            self.hidden = Direction(hidden - self.hidden_centre, classes, _HIDDEN_CENTROIDS)
        for name in ("early", "late", "input"):
            if view := self.views.get(name):
                self.earlier[name] = ViewDistance(
                    sample.inputs[:, view], classes, by_column=name == "input"
                )

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        found = self.head(inputs)
        if self.classifies:
            outputs, doubt = {"alpha": found[0]}, -found[0].mean(dim=1).log()
        else:
            outputs = dict(zip(("prediction", "noise", "variance"), found, strict=True))
            doubt = (outputs["variance"].sum(dim=1) + 1e-12).log()
        if self.doubts:
            outputs[OWN_DOUBT] = doubt
        if self.hidden:
            outputs["hidden_direction"] = self.hidden(_hidden_layer(found) - self.hidden_centre)
        if self.support:
            outputs |= self.support(inputs[:, self.views["features"]])
        for name, view in self.views.items():
            if name in self.earlier:
                outputs[name] = self.earlier[name](inputs[:, view])
        return outputs


def _hidden_layer(classified: tuple[Tensor, Tensor]) -> Tensor:
    return classified[1][0, :, -CLASSIFIER_HIDDEN:]


def fit_feature_graph(job: Job, dataset: FeatureDataset) -> tuple[FeatureGraph, dict[str, float]]:
    """Return the graph, and what the validation rows chose for it."""
    extractor = dataset.extractor
    head: nn.Module
    if "logits" in extractor.views:
        return FeatureGraph(job, extractor, KeptLogits(extractor, len(job.train))), {}
    backbone = FeatureBackbone(job, extractor.widths["features"], classifies=bool(dataset.labels))
    if dataset.labels:
        head, chosen = fit_classifier(job, backbone, len(dataset.labels))
    else:
        head, chosen = fit_regressor(job, backbone)
    return FeatureGraph(job, extractor, head), chosen


def with_extractor(head: Bundle, dataset: FeatureDataset) -> Bundle:
    """Return the whole model, once it is seen to give what the head was calibrated on."""
    extractor, rows = dataset.extractor, dataset.split.calibration[:_CHECKED_ROWS]
    graph = chain(extractor.graph, head.graph)
    raw = encoder_for(dataset.schema, extractor.tokenizer).encode_table(dataset.table.take(rows))
    found = Session(graph, raw[:1], "cpu").run(raw)
    features = dataset.inputs[rows]
    for name, wanted in Session(head.graph, features, "cpu").run(features).items():
        if not np.allclose(found[name], wanted, rtol=1e-2, atol=1e-2):
            raise TrainingError(
                f"The whole graph and its parts disagree on `{name}`, so nothing was written. "
                "Does the network draw random numbers, or let a batch's rows affect each other?"
            )
    return replace(head, graph=graph, tokenizer=extractor.tokenizer)


def _balanced_sample(rows: Rows) -> Rows:
    """Thin the large classes, so that a sample leaves the rare ones whole."""
    weights = torch.bincount(rows.truth).float()[rows.truth]
    chosen = (torch.rand_like(weights) * weights).argsort()[:_SAMPLE_ROWS]
    return Rows(rows.inputs[chosen], rows.truth[chosen])

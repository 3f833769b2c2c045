"""Fit the parts of a table's model, and assemble them into the one module that is exported."""

import torch
from torch import Tensor, nn

from demur_training.dappr.classifier import DapprNetwork, fit_classifier
from demur_training.job import TableJob
from demur_training.networks.backbones import TableBackbone
from demur_training.networks.embedding import medians
from demur_training.recipe import FEATURE_DISTANCES, OWN_DOUBT
from demur_training.support.scores import SAMPLE_ROWS, FeatureSupport, InputSupport
from demur_training.tables.dataset import Dataset
from demur_training.vids.extrapolation import Extrapolation, fit_extrapolation
from demur_training.vids.regressor import VidsNetwork, fit_regressor


class Graph(nn.Module):
    """Encoded rows to named outputs, of which `recipe.distances` names those of the gate."""

    gated: Tensor
    typical: Tensor

    def __init__(self, job: TableJob) -> None:
        super().__init__()
        inputs = job.train.inputs
        gated = torch.tensor([column.gated for column in job.schema.slots], device=inputs.device)
        self.tells_time = not gated.all()
        self.distances = job.recipe.distances
        self.register_buffer("gated", gated)
        self.register_buffer("typical", medians(inputs[:SAMPLE_ROWS]) * ~gated)

    def timeless(self, inputs: Tensor) -> Tensor:
        """Fix dates and time counters at one value, so that no score can depend on them."""
        return torch.where(self.gated, inputs, self.typical)


class ClassifierGraph(Graph):
    def __init__(self, job: TableJob, network: DapprNetwork) -> None:
        super().__init__(job)
        sample = job.train.sample(SAMPLE_ROWS)
        self.network = network
        self.input_support = InputSupport(job, sample, sample.truth)
        self.feature_support = None
        if self.distances & FEATURE_DISTANCES:
            self.feature_support = FeatureSupport(network(self.timeless(sample.inputs))[1])

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        alpha, features = self.network(inputs)
        outputs = {"alpha": alpha}
        if self.tells_time:
            alpha, features = self.network(self.timeless(inputs))
        distances = self.input_support(inputs) | {OWN_DOUBT: -alpha.mean(dim=1).log()}
        if self.feature_support:
            distances |= self.feature_support(features)
        return outputs | {
            name: score for name, score in distances.items() if name in self.distances
        }


class RegressorGraph(Graph):
    def __init__(
        self, job: TableJob, network: VidsNetwork, extrapolation: Extrapolation | None
    ) -> None:
        super().__init__(job)
        sample = job.train.sample(SAMPLE_ROWS)
        self.plain = job.recipe.plain
        self.network = network
        self.extrapolation = extrapolation
        self.input_support = InputSupport(job, sample, torch.zeros_like(sample.truth[:, 0]))

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        mean, noise, variance = self.network(inputs)
        outputs = {"prediction": mean, "noise": noise, "variance": variance}
        if self.extrapolation:
            outputs["remoteness"], outputs["trend"] = self.extrapolation(inputs)
        if self.plain:
            outputs[OWN_DOUBT] = (self.network(self.timeless(inputs))[2].sum(dim=1) + 1e-12).log()
        distances: dict[str, Tensor] = self.input_support(inputs)
        return outputs | distances


def fit_table_graph(job: TableJob, dataset: Dataset) -> tuple[Graph, dict[str, float]]:
    """Return the graph, and what the validation rows chose for it."""
    if dataset.labels:
        classifier, chosen = fit_classifier(job, TableBackbone(job), len(dataset.labels))
        return ClassifierGraph(job, classifier), chosen
    regressor, chosen = fit_regressor(job, TableBackbone(job))
    extrapolation = None if job.recipe.plain else fit_extrapolation(job, regressor)
    return RegressorGraph(job, regressor, extrapolation), chosen

"""Peers that are networks: a deep ensemble, EDL, and VIDS with its settings tuned."""

from collections.abc import Callable

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor, nn
from torch.distributions import Dirichlet, kl_divergence

from benchmarks.quality import measures
from benchmarks.quality.cases import Trial
from benchmarks.quality.measures import Figures
from benchmarks.quality.peer_data import PeerData
from benchmarks.quality.peer_detectors import distances
from demur_training.job import Rows, TableJob
from demur_training.networks.backbones import TableBackbone
from demur_training.networks.ensemble import BatchedLinear, Ensemble
from demur_training.networks.fitting import Schedule, batches, fit
from demur_training.recipe import PLAIN
from demur_training.vids.features import fit_regression_backbone
from demur_training.vids.regressor import BETAS, VidsNetwork, fit_head

_WIDTH = 128
Loss = Callable[[Tensor, Tensor, float], Tensor]
"""Of outputs (members, rows, n), the truth, and the share of training that is done."""


def ensemble(trial: Trial) -> dict[str, Figures]:
    data = PeerData.of(trial)
    results, features = (_classifiers if trial.dataset.labels else _regressors)(data)
    if trial.outliers:
        unit = {name: nn.functional.normalize(f, dim=1).numpy() for name, f in features.items()}
        results |= distances(data, unit, "features")
    return results


def evidential_loss(outputs: Tensor, truth: Tensor, progress: float) -> Tensor:
    """Sensoy, Kaplan and Kandemir 2018, with the digamma loss and an annealed KL term."""
    classes = outputs.shape[-1]
    alpha, one_hot = nn.functional.softplus(outputs) + 1, nn.functional.one_hot(truth, classes)
    error = (one_hot * (alpha.sum(-1, keepdim=True).digamma() - alpha.digamma())).sum(-1)
    misleading = Dirichlet(one_hot + (1 - one_hot) * alpha)
    # The paper's weight of 1 stops a network learning when there are many classes.
    return (
        error + 0.1 * progress * kl_divergence(misleading, Dirichlet(torch.ones(classes)))
    ).mean()


def evidential(trial: Trial) -> dict[str, Figures]:
    data, classes, loss = PeerData.of(trial), len(trial.dataset.labels), evidential_loss
    outputs, _ = _train(data, data.dense, 1, classes, loss, lambda out, truth: loss(out, truth, 0))
    alpha = {
        name: nn.functional.softplus(out[0]).double().numpy() + 1 for name, out in outputs.items()
    }
    figures = measures.detection({name: -alpha[name].sum(axis=1) for name in data.judged})
    return {"EDL": figures | data.judge_classifier({name: np.log(a) for name, a in alpha.items()})}


def tuned_vids(trial: Trial) -> dict[str, Figures]:
    """The documented head at ten times the rate, with β chosen on validation rows."""
    data = PeerData.of(trial)
    job, centre, scale = _job(data, data.coded)
    backbone, _ = fit_regression_backbone(job, TableBackbone(job))
    frozen, schedule = backbone(job.train.inputs), Schedule(200, 1024, rate=1e-2)
    networks = [
        VidsNetwork(
            backbone, fit_head(job, frozen, job.train.truth, beta, plain=True, schedule=schedule)[0]
        )
        for beta in BETAS
    ]

    def validation_loss(network: VidsNetwork) -> float:
        mean, noise, variance = network(job.validation.inputs)
        return nn.functional.gaussian_nll_loss(mean, job.validation.truth, noise + variance).item()

    best = min(networks, key=validation_loss)
    moments = {name: best(torch.from_numpy(data.coded[name])) for name in ("calibration", "test")}
    mean = {name: m[:, 0].numpy() * scale + centre for name, (m, _, _) in moments.items()}
    spread = {name: (n + v)[:, 0].sqrt().numpy() for name, (_, n, v) in moments.items()}
    return {"VIDS tuned": data.judge_regressor(mean, spread)}


def _classifiers(data: PeerData) -> tuple[dict[str, Figures], dict[str, Tensor]]:
    def loss(outputs: Tensor, truth: Tensor, _: float) -> Tensor:
        return nn.functional.cross_entropy(outputs.flatten(0, 1), truth.repeat(len(outputs)))

    def together(outputs: Tensor, truth: Tensor) -> Tensor:
        return nn.functional.nll_loss(outputs.log_softmax(2).logsumexp(0), truth)

    outputs, features = _train(data, data.dense, 5, len(data.trial.dataset.labels), loss, together)
    members = {name: out.double().softmax(2) for name, out in outputs.items()}
    entropy = torch.special.entr
    information = {
        n: (entropy(members[n].mean(0)) - entropy(members[n]).mean(0)).sum(1).numpy()
        for n in data.judged
    }
    # The second likeliest classes' sum, since the likeliest rounds to 1.
    doubt = {n: members[n][0].sort().values[:, :-1].sum(1).numpy() for n in data.judged}
    mixed = {name: (p.mean(0) + 1e-15).log().numpy() for name, p in members.items()}
    return {
        "ensemble": measures.detection(information) | data.judge_classifier(mixed),
        "softmax confidence": measures.detection(doubt),
    }, features


def _regressors(data: PeerData) -> tuple[dict[str, Figures], dict[str, Tensor]]:
    train = data.dense["train"]
    # Outliers are left unclipped, since clipping would hide them from the detectors.
    clipped = data.dense | {
        name: data.dense[name].clip(train.min(0) - 0.5, train.max(0) + 0.5)
        for name in ("validation", "calibration", "test")
    }

    def loss(outputs: Tensor, truth: Tensor, _: float) -> Tensor:
        # β-NLL (Seitzer et al. 2022), whose means are more accurate than the plain likelihood's.
        variance = nn.functional.softplus(outputs[..., 1:]) + 1e-4
        losses = (outputs[..., :1] - truth).square() / variance + variance.log()
        return (losses * variance.detach().sqrt()).mean()

    def together(outputs: Tensor, truth: Tensor) -> Tensor:
        return (outputs[..., :1].mean(0) - truth).square().mean()

    outputs, features = _train(data, clipped, 5, 2, loss, together)
    centre, scale = data.truth["train"].mean(), data.truth["train"].std()
    mean = {name: out[..., 0].mean(0).numpy() * scale + centre for name, out in outputs.items()}
    disagreement = {name: out[..., 0].var(0).numpy() for name, out in outputs.items()}
    noise = {
        name: nn.functional.softplus(out[..., 1]).mean(0).numpy() + 1e-4
        for name, out in outputs.items()
    }
    spread = {name: np.sqrt(noise[name] + disagreement[name]) for name in outputs}
    figures = measures.detection({name: disagreement[name] for name in data.judged})
    return {
        "ensemble": figures | data.judge_regressor(mean, spread),
        "ensemble, constant width": data.judge_regressor(mean, dict.fromkeys(mean, 1)),
    }, features


def _job(data: PeerData, inputs: dict[str, np.ndarray]) -> tuple[TableJob, float, float]:
    torch.manual_seed(data.trial.problem.seed)
    centre, scale = data.truth["train"].mean(), data.truth["train"].std()

    def rows(name: str) -> Rows:
        truth = torch.from_numpy(data.truth[name])
        if not data.trial.dataset.labels:
            truth = ((truth - centre) / scale).float()[:, None]
        return Rows(torch.from_numpy(inputs[name]), truth)

    schema = data.trial.dataset.schema
    return (
        TableJob(rows("train"), rows("validation"), PLAIN, Progress(disable=True), schema),
        centre,
        scale,
    )


def _train(
    data: PeerData,
    inputs: dict[str, np.ndarray],
    members: int,
    outputs: int,
    loss: Loss,
    validation_loss: Callable[[Tensor, Tensor], Tensor],
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return each part's outputs, and its features in the first member."""
    job, _, _ = _job(data, inputs)
    body = Ensemble(members, [inputs["train"].shape[1], _WIDTH, _WIDTH, _WIDTH], 0.05, relu=True)
    network = nn.Sequential(body, BatchedLinear(members, _WIDTH, outputs))
    size = min(256, len(job.train) // 4)
    schedule = Schedule(min(2500, max(1000, 60 * len(job.train) // size)), size)
    drawn = batches(len(job.train), size, torch.device("cpu"))

    def step_loss(step: int) -> Tensor:
        rows = next(drawn)
        return loss(network(job.train.inputs[rows]), job.train.truth[rows], step / schedule.steps)

    def checked() -> float:
        return validation_loss(network(job.validation.inputs), job.validation.truth).item()

    fit(job, "peer", network, schedule, step_loss, checked)
    features = {name: body(torch.from_numpy(rows)) for name, rows in inputs.items()}
    return {n: network[1](f) for n, f in features.items()}, {n: f[0] for n, f in features.items()}

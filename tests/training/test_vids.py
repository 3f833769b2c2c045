import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch import distributions

from demur_training.networks.muon import orthogonalised
from demur_training.vids.head import (
    Gaussian,
    VidsHead,
    beta_at,
    bootstrap_counts,
    kl_divergence,
    ridge_posterior,
    summarise,
)

DRAWS = 200_000


@pytest.fixture
def problem():
    torch.manual_seed(0)
    features, targets = torch.randn(6, 3), torch.randn(6, 2)
    return VidsHead(features, 2, None, noise=0.5).requires_grad_(False), features, targets


def predictions_by_sampling(gaussian, features):
    weights = distributions.Normal(*gaussian).sample((DRAWS,))
    return features @ weights[:, :-1] + weights[:, -1:]


def test_the_kl_divergence_is_torchs():
    torch.manual_seed(0)
    q, p = (Gaussian(torch.randn(5, 4, 2), torch.rand(5, 4, 2) + 0.1) for _ in range(2))

    expected = distributions.kl_divergence(distributions.Normal(*q), distributions.Normal(*p))

    torch.testing.assert_close(kl_divergence(q, p), expected.sum(dim=(1, 2)))


def test_the_closed_form_moments_are_those_of_sampled_weights(problem):
    head, features, _ = problem

    mean, variance = head(features)

    for row, query in enumerate(features):
        sampled = predictions_by_sampling(head.prior(head.context[0], query), query[None])[:, 0]
        torch.testing.assert_close(mean[row], sampled.mean(dim=0), atol=0.03, rtol=0)
        torch.testing.assert_close(variance[row], sampled.var(dim=0), rtol=0.02, atol=0)


def test_the_expected_log_likelihood_is_that_of_sampled_weights(problem):
    head, features, targets = problem
    counts, noise_shape = torch.tensor([[2.0, 0, 1, 0, 3, 0]]), torch.rand(6, 2) + 0.5
    guide = head.guide(summarise(features, counts)[0], summarise(targets, counts)[0])
    likelihood = distributions.Normal(
        predictions_by_sampling(guide, features), (0.5 * noise_shape).sqrt()
    )

    found, _ = head.objective(features, targets, noise_shape, counts)

    sampled = (likelihood.log_prob(targets).sum(dim=2) * counts).sum(dim=1).mean()
    assert found.item() == pytest.approx(sampled.item(), rel=0.01)


def test_an_environments_summary_is_the_mean_and_spread_of_its_rows():
    values = torch.tensor([[1.0], [2.0], [9.0]])

    found = summarise(values, torch.tensor([[2.0, 0, 1]]))

    assert found[0].tolist() == pytest.approx([np.mean([1, 1, 9]), np.std([1, 1, 9])])


def test_environments_are_distinct_bootstrap_samples_of_the_stated_size():
    counts = bootstrap_counts(1000)

    assert counts.sum(dim=1).tolist() == [300] * 32
    assert len(counts.unique(dim=0)) == 32
    assert counts.max() > 1


def test_beta_holds_for_a_fifth_and_then_rises_linearly():
    assert [beta_at(at, 1) for at in (0, 0.2, 0.6, 1)] == pytest.approx([0.01, 0.01, 0.505, 1])


def test_the_head_starts_at_the_ridge_solution():
    torch.manual_seed(0)
    features = torch.randn(200, 3)
    targets = features @ torch.randn(3, 2) + 1 + torch.randn(200, 2)
    start = ridge_posterior(features, targets, torch.ones(200, 2), rows=200)

    mean, _ = VidsHead(features, 2, start, noise=1)(features)

    expected = Ridge(alpha=0.01).fit(features, targets).predict(features)
    np.testing.assert_allclose(mean.detach(), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 8, 40), (3, 40, 8)])
def test_muons_direction_is_close_to_the_nearest_orthogonal_matrix(shape):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * 50
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)

    assert torch.linalg.matrix_norm(orthogonalised(matrices) - left @ right, ord=2).max() < 0.35

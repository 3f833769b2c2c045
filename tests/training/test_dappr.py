import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from demur_training.dappr.loss import log_ratio, loss_of_alpha

CASES = pytest.mark.parametrize(
    ("alpha", "label"), [([3.0, 1.5, 7.0], 0), ([1.2, 40.0], 1), ([1.05, 1.3, 2.0, 9.0], 0)]
)


def inner_objective(p, alpha, label):
    """The log-possibility of p under α, plus the cross-entropy of p for the label."""
    return alpha @ np.log(p * alpha.sum() / alpha) - np.log(p[label])


def maximise(alpha, label):
    found = minimize(
        lambda z: -inner_objective(softmax(z), alpha, label),
        np.log(alpha),
        tol=1e-12,
        jac="3-point",
    )
    return softmax(found.x), -found.fun


@CASES
def test_the_closed_form_maximiser_is_the_numerical_one(alpha, label):
    alpha = np.array(alpha)

    ratio = log_ratio(torch.tensor(alpha), torch.eye(len(alpha))[label]).exp().numpy()

    assert ratio * alpha / alpha.sum() == pytest.approx(maximise(alpha, label)[0], rel=1e-4)


@CASES
def test_the_gradient_is_that_of_the_maximum_found_numerically(alpha, label):
    one_hot, penalty = np.eye(len(alpha))[label], 0.01
    variable = torch.tensor(alpha, dtype=torch.float64, requires_grad=True)

    def objective(at):
        return maximise(at, label)[1] + penalty * np.sum(((1 - one_hot) * at) ** 2)

    loss_of_alpha(variable, torch.tensor(one_hot), penalty).backward()

    assert variable.grad.numpy() == pytest.approx(approx_fprime(alpha, objective, 1e-6), abs=1e-4)


@CASES
def test_the_value_is_the_papers_formula(alpha, label):
    alpha, y = np.array(alpha), np.eye(len(alpha))[label]
    total = alpha.sum()
    best = (alpha - y) / (total - 1)
    published = (
        total * np.log(total) + alpha @ np.log(best / alpha) + 0.01 * np.sum(((1 - y) * alpha) ** 2)
    )

    assert loss_of_alpha(torch.tensor(alpha), torch.tensor(y), 0.01).item() == pytest.approx(
        published
    )


@pytest.mark.parametrize("values", [[1.0, 5.0], [1.0, 1.0], [3e6, 2.0], [2.0, 3e6]])
def test_float32_keeps_the_gradient_at_extreme_evidence(values):
    def gradient(dtype):
        alpha = torch.tensor(values, dtype=dtype, requires_grad=True)
        loss_of_alpha(alpha, torch.tensor([1.0, 0.0], dtype=dtype), 0).backward()
        return alpha.grad.numpy()

    assert np.isfinite(gradient(torch.float32)).all()
    assert gradient(torch.float32)[1] == pytest.approx(gradient(torch.float64)[1], rel=1e-4)

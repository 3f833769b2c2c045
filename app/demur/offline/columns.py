"""A decision as the flat columns that are added to a scored file."""

from typing import Any, NamedTuple

import numpy as np

from demur.arrays import Array, Bools
from demur.inputs.files.images import objects
from demur.predictor import Predictor
from demur.schema.base import label_key
from demur.schema.manifest import Classifier, Regressor
from demur.schema.media import TRUNCATED_CELL
from demur.scoring.classification import ClassAnswer
from demur.scoring.decision import Decision
from demur.scoring.regression import RegressionAnswer


class Column(NamedTuple):
    values: Array
    absent: Bools
    like: Any
    """A value of its type, since a chunk may have none."""


def answer_columns(
    predictor: Predictor, decision: Decision, problems: dict[int, str]
) -> dict[str, Column]:
    """A row with a problem has only its `error`."""
    answer, head, policy = decision.answer, predictor.manifest.head, decision.policy
    errors = np.full(len(decision.score), "", object)
    errors[list(problems)] = list(problems.values())
    is_bad = errors != ""
    withheld = is_bad | (decision.is_ood & (policy.on_ood == "reject"))
    if isinstance(answer, ClassAnswer):
        assert head.task == "classification"
        columns = _classes(answer, head, policy.top_k, withheld, is_bad)
    else:
        assert head.task == "regression"
        columns = _quantities(answer, head, withheld, is_bad)
    reasons = np.full(len(is_bad), "", object)
    if policy.reasons and (flagged := decision.is_ood & ~is_bad).any():
        reasons[flagged] = [
            "; ".join(": ".join(filter(None, (r["feature"], r["message"]))) for r in own)
            for own in predictor.decider.explain(decision.cells[flagged])
        ]
    if predictor.manifest.inputs.kind == "text":
        columns["truncated"] = Column(decision.cells[:, TRUNCATED_CELL] > 0, is_bad, True)
    return columns | {
        "is_ood": Column(decision.is_ood, is_bad, True),
        "ood_p_value": Column(decision.p_value, is_bad, 0.0),
        "ood_score": Column(decision.score, is_bad, 0.0),
        "ood_reasons": Column(reasons, reasons == "", ""),
        "error": Column(errors, ~is_bad, ""),
    }


def _classes(
    answer: ClassAnswer, head: Classifier, top_k: int, withheld: Bools, is_bad: Bools
) -> dict[str, Column]:
    labels = objects(head.labels)
    like = 0.0 if any(isinstance(label, float) for label in head.labels) else head.labels[0]
    # Few sets are distinct, so each is spelt once.
    packed = np.ascontiguousarray(np.packbits(answer.in_set, axis=1))
    _, first, which = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    sets = objects(labels[members].tolist() for members in answer.in_set[first])
    own = answer.probabilities[np.arange(len(withheld)), answer.predicted]
    columns = {
        "prediction": Column(labels[answer.predicted], withheld, like),
        "probability": Column(own, withheld, 0.0),
        "prediction_set": Column(sets[which], withheld, [like]),
    }
    if len(labels) <= top_k:
        for label, values in zip(head.labels, answer.probabilities.T, strict=True):
            columns[f"probability_{label_key(label)}"] = Column(values, withheld, 0.0)
    return columns | {
        "aleatoric": Column(answer.aleatoric[:, 0], is_bad, 0.0),
        "epistemic": Column(answer.epistemic[:, 0], is_bad, 0.0),
    }


def _quantities(
    answer: RegressionAnswer, head: Regressor, withheld: Bools, is_bad: Bools
) -> dict[str, Column]:
    fields = {
        "prediction": (answer.mean, withheld),
        "interval_low": (answer.low, withheld),
        "interval_high": (answer.high, withheld),
        "aleatoric": (answer.aleatoric, is_bad),
        "epistemic": (answer.epistemic, is_bad),
    }
    return {
        f"{name}_{target}" if len(head.targets) > 1 else name: Column(values[:, index], absent, 0.0)
        for index, target in enumerate(head.target_names)
        for name, (values, absent) in fields.items()
    }

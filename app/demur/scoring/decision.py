"""The verdict on a batch: the gate and the head together, under one policy."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from demur.arrays import Bools, Floats, Outputs
from demur.errors import InputError
from demur.schema.manifest import Manifest
from demur.schema.media import TRUNCATED_CELL
from demur.schema.options import Policy
from demur.schema.responses import Prediction
from demur.scoring.classification import ClassAnswer, ClassScorer
from demur.scoring.conformal import largest_coverage, p_values, rank, smallest_level
from demur.scoring.reasons import explainer
from demur.scoring.regression import RegressionAnswer, RegressionScorer
from demur.scoring.strangeness import StrangenessScorer

_FARTHEST = 1e30


@dataclass
class Decision:
    cells: Floats
    policy: Policy
    score: Floats
    p_value: Floats
    is_ood: Bools
    answer: ClassAnswer | RegressionAnswer


class Decider:
    def __init__(self, manifest: Manifest) -> None:
        self._head = head = manifest.head
        self._strangeness = StrangenessScorer(manifest.gate, manifest.inputs)
        self._distances = {*manifest.gate.distances, "remoteness"}
        self._calibration = np.array(manifest.gate.calibration)
        self._labelled_rows = head.calibration_rows
        self.explain = explainer(manifest.inputs)
        self._is_text = manifest.inputs.kind == "text"
        self._scorer = (
            ClassScorer(head) if head.task == "classification" else RegressionScorer(head)
        )

    def check(self, policy: Policy) -> None:
        """Refuse options that this model cannot honour."""
        remedy = "or run `demur calibrate` on more rows."
        if policy.ood_level < 1 / ((rows := len(self._calibration)) + 1):
            raise InputError(
                f"ood_level {policy.ood_level} is too low for {rows:,} calibration rows. "
                f"Use {smallest_level(rows)} or more, {remedy}",
                ("ood_level",),
            )
        if rank(rows := self._labelled_rows, policy.coverage) > rows:
            raise InputError(
                f"coverage {policy.coverage} is too high for {rows:,} calibration rows. "
                f"Use {largest_coverage(rows)} or less, {remedy}",
                ("coverage",),
            )
        is_binary = self._head.task == "classification" and len(self._head.labels) == 2
        if policy.threshold is not None and not is_binary:
            raise InputError(
                "threshold applies only to a model with two classes. Leave it out.", ("threshold",)
            )

    def decide(self, cells: Floats, outputs: Outputs, policy: Policy) -> Decision:
        outputs = self._fail_closed(outputs)
        score = self._strangeness(cells, outputs)
        p_value = p_values(score, self._calibration)
        answer = self._scorer.answer(outputs, score, policy)
        return Decision(cells, policy, score, p_value, p_value <= policy.ood_level, answer)

    def predictions(self, decision: Decision) -> list[Prediction]:
        """Lay a decision out as the `predictions` of a response."""
        policy = decision.policy
        rows = self._scorer.rows(cast(Any, decision.answer), policy)
        verdicts = (decision.is_ood.tolist(), decision.p_value.tolist(), decision.score.tolist())
        for row, is_ood, p_value, score in zip(rows, *verdicts, strict=True):
            row["ood"] = {"is_ood": is_ood, "p_value": p_value, "score": score, "reasons": []}
            if is_ood and policy.on_ood == "reject":
                row.update(dict.fromkeys(self._scorer.withheld))
        if policy.reasons and any(verdicts[0]):
            flagged = decision.is_ood.nonzero()[0]
            explained = self.explain(decision.cells[flagged])
            for index, reasons in zip(flagged.tolist(), explained, strict=True):
                rows[index]["ood"]["reasons"] = reasons
        if self._is_text:
            for row, truncated in zip(rows, decision.cells[:, TRUNCATED_CELL], strict=True):
                row["truncated"] = bool(truncated)
        return cast(list[Prediction], rows)

    def _fail_closed(self, outputs: Outputs) -> Outputs:
        """Put a row with any non-finite output as far from the data as can be."""
        if np.isfinite(np.concatenate(list(outputs.values()), axis=None)).all():
            return outputs
        broken = ~np.isfinite(np.column_stack(list(outputs.values()))).all(axis=1)
        mended = {name: values.copy() for name, values in outputs.items()}
        for name, values in mended.items():
            values[broken] = _FARTHEST if name in self._distances else 1
        return mended

import json

import numpy as np
import pytest

from demur.schema.options import Policy


@pytest.mark.parametrize("model", ["classifier", "regressor"])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_any_non_finite_output_rejects_its_row_alone_and_leaves_valid_json(request, model, fault):
    predictor = request.getfixturevalue(model)
    inputs = predictor.encoder.encode_rows([predictor.manifest.example] * 2)
    for name in predictor.session.run(inputs):
        outputs = predictor.session.run(inputs)
        outputs[name][0] = fault

        rows = predictor.decider.predictions(predictor.decider.decide(inputs, outputs, Policy()))

        assert [row["ood"]["is_ood"] for row in rows] == [True, False], name
        json.dumps(rows, allow_nan=False)


def test_the_policy_can_switch_reasons_off(classifier, tree):
    inputs = classifier.encoder.encode_rows([tree | {"height": 900}])
    decision = classifier.decider.decide(
        inputs, classifier.session.run(inputs), Policy(reasons=False)
    )

    [row] = classifier.decider.predictions(decision)

    assert row["ood"]["is_ood"]
    assert row["ood"]["reasons"] == []


def test_uncertainty_near_the_data_is_the_papers(classifier, tree):
    [alpha] = classifier.session.run(classifier.encoder.encode_rows([tree]))["alpha"]

    [row] = classifier.predict([tree])

    assert row["uncertainty"] == pytest.approx(
        {
            "aleatoric": 1 - max(alpha) / sum(alpha),
            "epistemic": 3 / sum(alpha),
            "evidence": sum(alpha),
        },
        rel=1e-3,
    )

"""The alert rules and the dashboards' queries, on a real Prometheus."""

import json
import math
import os
import re
import runpy
import subprocess
from contextlib import ExitStack
from pathlib import Path
from string import Template

import pytest
import yaml

from demur import Client
from tests.deploy.stack import (
    DEPLOY,
    ROOT,
    check_rules_per_installation,
    require_program,
    run_prometheus,
)
from tests.processes import DEMUR, demur, eventually, serving
from tests.tables import machines, trees, write_csv

RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
DASHBOARDS = {path.name: path.read_text() for path in (DEPLOY / "grafana/dashboards").iterdir()}


def get_queries(model, namespace, job):
    """Yield each panel's title and expression, with the dashboard variables filled in."""
    for text in DASHBOARDS.values():
        for panel in json.loads(text)["panels"]:
            variables = {"namespace": namespace, "job": job, "version": ".+"}
            variables["model"] = "machines" if "RMSE" in panel["title"] else model
            for target in panel["targets"]:
                expression = Template(target["expr"]).substitute(variables, __rate_interval="2m")
                yield panel["title"], expression


def test_two_replicas_drift_and_the_alert_fires_and_every_panel_has_data(workspace, tmp_path):
    files = {
        "trees": write_csv(tmp_path / "trees.csv", trees(600, seed=12)),
        "machines": write_csv(tmp_path / "machines.csv", machines(300, seed=12)),
    }

    def replay(server, model, *options):
        run = demur("replay", files[model], "--url", server.url, "--model", model, *options)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def firing():
        return {alert["metric"]["alertname"] for alert in query('ALERTS{alertstate="firing"}')}

    with ExitStack() as stack:
        replicas = [stack.enter_context(serving(workspace.models)) for _ in range(2)]
        query = stack.enter_context(run_prometheus(tmp_path, {("", "demur"): replicas}))
        eventually(lambda: len(query('demur_model_info{model="trees"}')) == 2)
        for server in replicas:
            assert "rows: ok" in replay(server, "trees", "--feedback")
        replay(replicas[1], "machines", "--feedback")
        eventually(lambda: query("sum(demur_predictions_total) == 1500"))
        eventually(lambda: not firing())

        assert "rows: drifting, in ['girth']" in replay(
            replicas[0], "trees", "--scale", "girth=100"
        )

        eventually(lambda: "DemurDrifting" in firing())
        for title, expression in get_queries("trees", "", "demur"):
            values = [float(series["value"][1]) for series in query(expression)]
            assert values, (title, expression)
            assert all(map(math.isfinite, values)), (title, expression)
            assert title != "OOD p-values" or len(values) == 10
        # A dashboard for another job, or another namespace, shows none of these series.
        for installation in (("", "other"), ("other", "demur")):
            for title, expression in get_queries("trees", *installation):
                assert not query(expression), (title, expression)
        page = replicas[0].http.get("/metrics").content

    check = subprocess.run(
        [require_program("promtool"), "check", "metrics"], input=page, capture_output=True
    )
    assert check.returncode == 0, check.stderr


def test_each_alert_passes_its_unit_test_and_has_an_action_in_the_runbook():
    tests = DEPLOY / "prometheus/alerts_test.yml"

    run = subprocess.run([require_program("promtool"), "test", "rules", tests], capture_output=True)

    assert run.returncode == 0, run.stdout + run.stderr
    for rule in RULES["groups"][0]["rules"]:
        page, anchor = rule["annotations"]["runbook"].split("#")
        assert f"## {anchor}\n" in (ROOT / page).read_text().lower()
        assert rule["alert"] in tests.read_text()


def test_each_alert_fires_separately_for_each_installation(tmp_path):
    installations = [("a", "demur"), ("b", "demur"), ("a", "other")]

    check_rules_per_installation(tmp_path, RULES, installations, installations)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_each_dashboard_variable_is_restricted_by_the_previous_ones(name):
    variables = json.loads(DASHBOARDS[name])["templating"]["list"]
    names = [variable["name"] for variable in variables]

    assert names == ["job", "namespace", "model", "version"]
    for index, variable in enumerate(variables):
        assert Template(variable["query"]).get_identifiers() == names[:index]
    assert not any(v.get("multi") or v.get("includeAll") for v in variables[:2])


@pytest.mark.parametrize(
    ("api_keys", "prometheus_keys", "expected_targets"),
    [
        (None, None, {"cost", "wear"}),
        ("old$key:1, new-key\n", "old$key:1, new-key\n", {"cost", "wear"}),
        ("new-key", None, {"#1", "#2"}),
    ],
    ids=["no-keys", "keys", "anonymous"],
)
def test_prometheus_scrapes_and_alerts_with_and_without_keys(
    workspace, tmp_path, api_keys, prometheus_keys, expected_targets
):
    rows = machines(400, seed=12)
    with (
        serving(workspace.models / "machines", no_auth=True, api_keys=api_keys or "") as server,
        run_prometheus(tmp_path, {("", "demur"): [server]}, prometheus_keys) as query,
        Client(server.url, api_key="new-key") as client,
    ):
        eventually(lambda: query("demur_feedback_coverage_count"))
        response = client.predict([[row["load"], row["speed"]] for row in rows])
        for _ in range(2):
            client.feedback(response, [{"cost": -99, "wear": -9999}] * len(rows))

        alerts = eventually(lambda: query('ALERTS{alertname="DemurUndercovering"}'))

    assert {alert["metric"]["target"] for alert in alerts} == expected_targets


def test_the_stored_dashboards_are_what_their_script_builds():
    script = runpy.run_path(DEPLOY / "grafana/build_dashboards.py")

    assert script["dashboards"]() == DASHBOARDS


def test_the_compose_drill_drifts_and_recovers_on_the_shipped_model():
    with serving(ROOT / "models") as server:
        settings = {
            "DEMUR_URL": server.url,
            "RATE": "1000",
            "CALM_SECONDS": "3",
            "DRIFT_SECONDS": "1",
        }
        settings["PATH"] = f"{Path(DEMUR).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["sh", DEPLOY / "replay/drill.sh"]

        output = subprocess.check_output(command, env=os.environ | settings, text=True)

    calm, drifting, recovered, _ = (
        re.findall(r"rows: (\w+)", part) for part in output.split("Sent")
    )
    assert (calm, drifting[-1]) == (["warming_up", "ok"], "drifting")
    assert recovered[-1] != "drifting"

"""Install the chart on a real API server: `make check-chart`. It has no nodes, so no pod runs."""

import base64
import json
import os
import re
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from demur.schema.settings import Settings
from tests.deploy.stack import check_rules_per_installation, run_prometheus
from tests.processes import eventually, serving

DEPLOY = Path(__file__).parents[1]
CHART = DEPLOY / "helm/demur"
EVERYTHING = {
    "image": {"repository": "demur"},
    "models": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
    "auth": {"existingSecret": "keys"},
    "policy": 'on_ood = "flag"\n',
    "env": {"DEMUR_WORKERS": 2},
    "gpu": {"enabled": True},
    "autoscaling": {"enabled": True},
    "monitoring": {"enabled": True, "dashboards": True, "labels": {"release": "stack"}},
}
RELEASES = [("a", "demur"), ("b", "demur"), ("a", "x" * 53)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def stand_in(kind):
    """The operator's kinds, with any content, since their own definitions are not at hand."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{spec['group']}"},
        "spec": spec | {"versions": [version]},
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs kubectl or helm against a server of its own, which admits only hardened pods."""
    folder = tmp_path_factory.mktemp("cluster")
    client, peer, api = (free_port() for _ in range(3))
    etcd, token = f"http://127.0.0.1:{client}", os.urandom(16).hex()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", "key.pem"], cwd=folder, check=True)
    server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": "certs/apiserver.crt"}
    config = {
        "clusters": [{"name": "own", "cluster": server}],
        "users": [{"name": "own", "user": {"token": token}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    (folder / "config").write_text(json.dumps(config))
    commands = [
        f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
        f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={api} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs "
        "--token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=own "
        "--service-account-key-file=key.pem --service-account-signing-key-file=key.pem "
        "--service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount",
    ]

    def run(*command, given=None, check=True):
        environment = os.environ | {"KUBECONFIG": str(folder / "config"), "HOME": str(folder)}
        done = subprocess.run(
            command, input=json.dumps(given), capture_output=True, text=True, env=environment
        )
        assert not (check and done.returncode), done.stderr
        return done

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stderr=log))
            stack.callback(process.kill)
        eventually(lambda: run("kubectl", "get", "--raw=/readyz", check=False).returncode == 0, 120)
        run(
            "kubectl",
            "label",
            "namespace",
            "default",
            "pod-security.kubernetes.io/enforce=restricted",
        )
        for kind in ("ServiceMonitor", "PrometheusRule"):
            run("kubectl", "apply", "-f", "-", given=stand_in(kind))
        run("kubectl", "wait", "crd", "--all", "--for=condition=established")
        yield run


def stored(run, kind, name):
    return json.loads(run("kubectl", "get", kind, name, "-o", "json").stdout)


def admit(run, spec):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
    run("kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-", given=pod)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("least", {"image": {"repository": "demur"}, "auth": {"disabled": True}}),
        ("most", EVERYTHING),
    ],
)
def test_the_chart_installs_and_its_pod_is_admitted_as_restricted(run, name, values):
    rendered = run("helm", "template", name, CHART, "-f", "-", given=values).stdout
    objects = {
        "apiVersion": "v1",
        "kind": "List",
        "items": list(filter(None, yaml.safe_load_all(rendered))),
    }
    run("kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-", given=objects)

    run("helm", "install", name, CHART, "-f", "-", given=values)

    pod = stored(run, "deployment", f"{name}-demur")["spec"]["template"]["spec"]
    admit(run, pod)
    [container] = pod["containers"]
    assert {
        v["name"].removeprefix("DEMUR_").lower() for v in container["env"]
    } <= Settings.model_fields.keys()
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (name == "most")
    if name == "most":
        assert stored(run, "prometheusrule", "most-demur")["spec"]["groups"]
        assert len(stored(run, "configmap", "most-demur-dashboards")["data"]) == 2
        assert stored(run, "hpa", "most-demur")["spec"]["maxReplicas"] == 8


def test_the_chart_does_not_install_without_a_choice_about_keys(run):
    refused = run("helm", "install", "open", CHART, "--set", "image.repository=demur", check=False)

    assert "Set auth.existingSecret" in refused.stderr


def test_the_kserve_examples_pod_is_admitted(run):
    example = yaml.safe_load((DEPLOY / "kserve/inferenceservice.yaml").read_text())

    admit(run, example["spec"]["predictor"])


def render_chart(values, release="demur", namespace="default"):
    """Return the rendered objects by kind. Of the two ConfigMaps, the last one is kept."""
    command = ["helm", "template", release, CHART, "--namespace", namespace, "-f", "-"]
    text = subprocess.check_output(command, input=json.dumps(values), text=True)
    assert not re.search(r"\de\+\d", text)
    return {item["kind"]: item for item in yaml.safe_load_all(text) if item}


def test_numbers_render_in_plain_notation_and_as_strings_where_required():
    million = 1_000_000
    values = EVERYTHING | {
        "image": {"repository": "demur", "tag": million},
        "auth": {"existingSecret": million},
        "env": {"INT": million, "FLOAT": 1234567.5, "BOOL": False, "ZERO": 0, "TEXT": "007"},
        "policy": f"[models.m]\nversion = {million}\n",
        "replicas": million,
        "autoscaling": {"enabled": False},
        "resources": {"limits": {"memory": 2000 * million}},
        "nodeSelector": {"pool": million},
        "monitoring": {"enabled": True, "labels": {"shard": million}},
    }
    autoscaling = dict.fromkeys(("minReplicas", "maxReplicas", "cpuPercent"), million)

    objects = render_chart(values)
    autoscaled = render_chart(values | {"autoscaling": autoscaling | {"enabled": True}})

    pod = objects["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    variables = {v["name"]: v.get("value") or v["valueFrom"] for v in container["env"]}
    actual = [variables[name] for name in values["env"]]
    assert actual == ["1000000", "1234567.5", "false", "0", "007"]
    assert variables["DEMUR_API_KEYS"]["secretKeyRef"]["name"] == "1000000"
    assert container["image"] == "demur:1000000"
    assert container["resources"]["limits"]["memory"] == 2000 * million
    assert pod["nodeSelector"] == {"pool": "1000000"}
    assert objects["Deployment"]["spec"]["replicas"] == million
    assert objects["ConfigMap"]["data"]["policy.toml"] == values["policy"]
    assert objects["ServiceMonitor"]["metadata"]["labels"]["shard"] == "1000000"
    assert autoscaled["HorizontalPodAutoscaler"]["spec"]["maxReplicas"] == million


def test_a_policy_that_is_not_text_is_refused(run):
    values = EVERYTHING | {"policy": {"on_ood": "flag"}}

    result = run("helm", "template", CHART, "-f", "-", given=values, check=False)

    assert "policy must be the text of policy.toml" in result.stderr


def test_each_release_alerts_on_its_own_series_only(tmp_path):
    releases = {
        (namespace, release): render_chart(EVERYTHING, release, namespace)
        for namespace, release in RELEASES
    }
    installations = [
        (namespace, objects["Service"]["metadata"]["name"])
        for (namespace, _), objects in releases.items()
    ]

    for installation, objects in zip(installations, releases.values(), strict=True):
        rules = objects["PrometheusRule"]["spec"]
        check_rules_per_installation(tmp_path, rules, installations, [installation])


def test_a_release_that_never_had_a_pod_pages_while_another_is_up(tmp_path):
    rules = render_chart(EVERYTHING, "demur", "a")["PrometheusRule"]["spec"]
    expected = [{"labels": '{alertname="DemurAbsent",namespace="a",job="demur"}', "value": 1}]
    expression = 'count by (alertname, namespace, job) (ALERTS{alertstate="firing"})'
    case = {
        "interval": "1m",
        "input_series": [
            {"series": 'demur_model_info{namespace="b",job="demur"}', "values": "1x9"},
            {"series": 'up{namespace="c",job="demur"}', "values": "0x9"},
        ],
        "promql_expr_test": [{"expr": expression, "eval_time": "6m", "exp_samples": expected}],
    }
    (tmp_path / "rules.yml").write_text(yaml.dump(rules))
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "tests": [case]}))

    subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], check=True)


def test_each_release_has_its_own_dashboards():
    identifiers = []
    for namespace, release in RELEASES:
        objects = render_chart(EVERYTHING | {"policy": ""}, release, namespace)
        for file_name, text in objects["ConfigMap"]["data"].items():
            dashboard = json.loads(text)
            source = DEPLOY / f"grafana/dashboards/{file_name.split('-')[1]}.json"
            variables = dashboard["templating"]["list"]
            constants = {v["name"]: v["query"] for v in variables if v["type"] == "constant"}
            job = objects["Service"]["metadata"]["name"]
            assert constants == {"namespace": namespace, "job": job}
            assert dashboard["panels"] == json.loads(source.read_text())["panels"]
            assert len(dashboard["uid"]) <= 40
            identifiers += [file_name, dashboard["uid"], dashboard["title"]]

    assert len(set(identifiers)) == 3 * 2 * len(RELEASES)


def test_the_service_monitors_credentials_reveal_names_to_prometheus(tmp_path):
    api_keys = "old-key,new-key\n"
    objects = render_chart(EVERYTHING)
    [endpoint] = objects["ServiceMonitor"]["spec"]["endpoints"]
    secrets = {("keys", "api-keys"): api_keys} | {
        (objects["Secret"]["metadata"]["name"], key): base64.b64decode(value).decode()
        for key, value in objects["Secret"]["data"].items()
    }
    # The Prometheus Operator copies both values into the scrape config verbatim.
    basic_auth = {field: secrets[s["name"], s["key"]] for field, s in endpoint["basicAuth"].items()}

    with (
        serving(DEPLOY.parent / "models", api_keys=api_keys) as server,
        run_prometheus(
            tmp_path, {("default", "demur"): [server]}, scrape_options={"basic_auth": basic_auth}
        ) as query,
    ):
        [series] = eventually(lambda: query('demur_expected_error_count{model="diabetes"}'))

    assert series["metric"]["target"] == "progression"


def test_without_keys_the_service_monitor_references_no_secret():
    objects = render_chart(EVERYTHING | {"auth": {"disabled": True}})

    assert objects["ServiceMonitor"]["spec"]["endpoints"] == [{"port": "http", "interval": "15s"}]
    assert "Secret" not in objects

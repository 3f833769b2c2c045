import os
import re
import subprocess

import pytest

from tests.deploy.stack import ROOT, get_command, load_yaml


def test_compose_publishes_on_loopback_only_and_mounts_what_exists():
    for service in load_yaml("docker-compose.yml")["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        mounted = [volume.split(":")[0] for volume in service["volumes"] if volume.startswith(".")]
        assert all((ROOT / path).exists() for path in mounted)


def test_prometheus_and_grafana_point_at_services_that_compose_runs():
    services = load_yaml("docker-compose.yml")["services"]
    addresses = {
        f"{name}:{s['ports'][0].rpartition(':')[2]}" for name, s in services.items() if "ports" in s
    }
    [job] = load_yaml("deploy/prometheus/prometheus.yml")["scrape_configs"]
    [source] = load_yaml("deploy/grafana/datasources/prometheus.yml")["datasources"]

    assert {*job["static_configs"][0]["targets"], source["url"].removeprefix("http://")} < addresses


@pytest.mark.parametrize("name", ["docker-compose.yml", "docker-compose.gpu.yml"])
def test_no_variable_is_required_since_compose_interpolates_every_service(name):
    assert not re.search(r"\$\{\w+:?\?", (ROOT / name).read_text())


def test_prometheus_gets_the_api_keys_through_its_environment_only():
    service = load_yaml("docker-compose.yml")["services"]["prometheus"]

    assert service["environment"] == ["DEMUR_API_KEYS"]
    # Compose would interpolate a single $ into the command line.
    assert "$" not in " ".join(service["entrypoint"] + service["command"]).replace("$$", "")


@pytest.mark.parametrize(
    ("password", "starts"), [("", False), (" ", False), ("admin", False), ("a $b*", True)]
)
def test_grafana_starts_only_with_a_chosen_password(password, starts):
    command = get_command("grafana", {"/run.sh": "echo started"})
    environment = os.environ | {"GF_SECURITY_ADMIN_PASSWORD": password}

    result = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert (result.returncode, result.stdout) == ((0, "started\n") if starts else (1, ""))
    assert ("GRAFANA_PASSWORD" in result.stderr) != starts


def test_kserve_probes_the_path_that_one_unservable_model_does_not_fail():
    predictor = load_yaml("deploy/kserve/inferenceservice.yaml")["spec"]["predictor"]

    assert predictor["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/readyz"


def test_the_image_has_the_projects_python_version():
    version = (ROOT / ".python-version").read_text().strip()

    assert f"ARG BASE=python:{version}-slim\n" in (ROOT / "Dockerfile").read_text()

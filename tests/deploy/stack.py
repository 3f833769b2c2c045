"""Run the Prometheus and the entrypoints of docker-compose.yml outside their containers."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml

from tests.processes import eventually

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def load_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())


def require_program(name):
    assert shutil.which(name), f"This test needs {name}, which `make test` installs."
    return name


def get_command(service_name, host_paths):
    """Return a service's entrypoint and command. `host_paths` replaces the container's paths."""
    service = load_yaml("docker-compose.yml")["services"][service_name]
    arguments = [a.replace("$$", "$") for a in service["entrypoint"] + service.get("command", [])]
    for container_path, host_path in host_paths.items():
        arguments = [a.replace(container_path, str(host_path)) for a in arguments]
    return arguments


@contextmanager
def run_prometheus(directory, installations, api_keys=None, scrape_options=None):
    """Yield a query function. The shipped rules' durations are shortened to seconds.

    `installations` maps (namespace, job) to servers. `scrape_options` overrides the scrape config.
    """
    require_program("prometheus")
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()
    rules = re.sub(r"for: \d+m", "for: 1s", rules).replace("[2m]", "[3s]")
    (directory / "alerts.yml").write_text(rules)
    text = (DEPLOY / "prometheus/prometheus.yml").read_text()
    config = yaml.safe_load(text.replace("/dev/shm", str(directory)))
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["scrape_configs"][0] |= scrape_options or {}
    config["scrape_configs"][0]["static_configs"] = [
        {
            "targets": [server.url.removeprefix("http://") for server in servers],
            "labels": {"namespace": namespace, "job": job},
        }
        for (namespace, job), servers in installations.items()
    ]
    (directory / "prometheus.yml").write_text(yaml.dump(config))
    host_paths = {"=/etc/prometheus": "=.", "=/prometheus": "=data", "/dev/shm": directory}
    command = [*get_command("prometheus", host_paths), "--web.listen-address=127.0.0.1:0"]
    environment = {"PATH": os.environ["PATH"]} | ({"DEMUR_API_KEYS": api_keys} if api_keys else {})
    log_path = directory / "log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, cwd=directory, stderr=log, env=environment) as process,
    ):
        try:
            eventually(lambda: "ready to receive" in log_path.read_text())
            address = re.search(r'"Listening on".*address=(\S+)', log_path.read_text())[1]
            with httpx.Client(base_url=f"http://{address}", trust_env=False) as http:

                def run_query(expression):
                    response = http.get("/api/v1/query", params={"query": expression})
                    return response.json()["data"]["result"]

                yield run_query
        finally:
            process.kill()


def check_rules_per_installation(directory, rules, installations, expected_installations):
    """Repeat each single-installation case of alerts_test.yml in all of `installations`.

    `rules` must fire that case's alerts once for each of `expected_installations`, and no others.
    """

    def add_labels(series, namespace, job):
        name, _, labels = series.removesuffix("}").partition("{")
        return f'{name}{{namespace="{namespace}",job="{job}",{labels}}}'

    cases = [
        case
        for case in load_yaml("deploy/prometheus/alerts_test.yml")["tests"]
        if "job" not in case["promql_expr_test"][0]["expr"]
    ]
    assert cases
    for case in cases:
        case["input_series"] = [
            entry | {"series": add_labels(entry["series"], *installation)}
            for entry in case["input_series"]
            for installation in installations
        ]
        for check in case["promql_expr_test"]:
            check["expr"] = check["expr"].replace("by (", "by (namespace, job, ")
            check["exp_samples"] = [
                sample | {"labels": add_labels(sample["labels"], *installation)}
                for sample in check.get("exp_samples", [])
                for installation in expected_installations
            ]
    (directory / "rules.yml").write_text(yaml.dump(rules))
    (directory / "cases.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "tests": cases}))
    command = [require_program("promtool"), "test", "rules", directory / "cases.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

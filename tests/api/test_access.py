import asyncio
import base64
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from demur import Client, ServiceError
from demur.api.app import Service
from demur.schema.settings import Settings
from tests.processes import serving
from tests.tables import machines

OPEN = ["/healthz", "/readyz", "/metrics", "/docs", "/v2/health/ready"]
GUARDED = ["/models", "/models/trees", "/v2", "/v2/models/trees", "/nowhere"]
COLUMN_NAMES = re.compile(r"\b(cost|wear|load|speed|girth|species)\b")


@pytest.fixture(scope="module")
def keyed(workspace, direct):
    with serving(
        workspace.models, api_keys="old-key, new-key", access_log=True, direct=direct
    ) as server:
        yield server


def test_keys_guard_everything_but_probes_metrics_and_pages(keyed):
    def statuses(paths, **headers):
        return [keyed.http.get(path, headers=headers).status_code for path in paths]

    assert statuses(OPEN) == [200] * 5
    assert statuses(GUARDED) == statuses(GUARDED, authorization="Bearer old") == [401] * 5
    assert statuses(GUARDED, authorization="bearer old-key") == [200] * 4 + [404]
    assert keyed.predict(model="machines", inputs=[[2, 15]]).status_code == 401
    assert "machines" not in keyed.http.get("/openapi.json").text
    with Client(keyed.url, api_key="new-key") as client:
        assert client.predict([[2, 15]], model="machines")["predictions"]


def test_logs_are_json_with_the_request_id_and_without_inputs_or_keys(keyed):
    with Client(keyed.url, api_key="new-key", headers={"X-Request-ID": "trace-7"}) as client:
        client.predict([[2.71828, 15]], model="machines")
        for rows, model in (([["secret", 15]], "machines"), ([], "secret")):
            with pytest.raises(ServiceError, match="secret"):
                client.predict(rows, model=model)
        with pytest.raises(ServiceError):
            client.model("secret")
    unplain = keyed.http.get("/healthz", headers={"X-Request-ID": 'a"b'}).headers["x-request-id"]

    own = [record for record in keyed.records() if record.get("request_id") == "trace-7"]

    assert [(r["status"], r.get("model")) for r in own] == [
        (200, "machines"), (422, "machines"), (404, None), (404, None),
    ]  # fmt: skip
    assert any(record.get("request_id") == unplain != 'a"b' for record in keyed.records())
    assert not any(text in keyed.log.read_text() for text in ("secret", "2.71828", "new-key"))


@pytest.mark.parametrize(
    ("client", "headers", "no_auth", "status"),
    [
        ("127.0.0.1", {}, False, 200),
        ("::ffff:127.0.0.1", {"Host": "[::1]:8000"}, False, 200),
        ("192.0.2.7", {}, False, 403),
        ("127.0.0.1", {"X-Forwarded-For": "192.0.2.7"}, False, 403),
        ("127.0.0.1", {"Host": "rebound.example:8000"}, False, 403),
        ("192.0.2.7", {"Host": "demur.example"}, True, 200),
    ],
)
def test_without_keys_only_this_machine_is_answered(workspace, client, headers, no_auth, status):
    app = Service(Settings(models=workspace.models / "machines", no_auth=no_auth))

    async def ask():
        transport = httpx.ASGITransport(app, client=(client, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            answer = await http.post("/predict", json={"inputs": [[2, 15]]}, headers=headers)
            return answer, *[await http.get(p, headers=headers) for p in ("/readyz", "/metrics")]

    answer, probe, metrics = asyncio.run(ask())

    assert (answer.status_code, probe.status_code, metrics.status_code) == (status, 200, 200)
    assert bool(COLUMN_NAMES.search(metrics.text)) == (status == 200)
    assert ("DEMUR_API_KEYS" in answer.text) == (status == 403)


@pytest.fixture(scope="module")
def drifting_server(workspace, direct):
    """A server with keys, whose two-target regressor has feedback and two drifting columns."""
    with serving(workspace.models, api_keys="old-key, new-key", direct=direct) as server:
        rows = machines(300, seed=5)
        with Client(server.url, api_key="new-key") as client:
            response = client.predict([[r["load"], r["speed"]] for r in rows], model="machines")
            client.feedback(response, [{"cost": r["cost"], "wear": r["wear"]} for r in rows])
            client.predict([[r["load"] * 9, r["speed"] * 9] for r in rows], model="machines")
        yield server


def encode_basic(password):
    return "Basic " + base64.b64encode(f"prometheus:{password}".encode()).decode()


def test_anonymous_metrics_have_every_series_with_positions_for_names(drifting_server):
    def get_samples(**headers):
        page = drifting_server.http.get("/metrics", headers=headers).text
        return [
            (sample.name, sample.labels, sample.value)
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.labels.get("model") == "machines"
        ]

    with_key = {"x-api-key": "old-key"}
    named, anonymous = get_samples(**with_key), get_samples()

    report = drifting_server.http.get("/models/machines/drift", headers=with_key).json()
    first, second = (column["feature"] for column in report["features"])
    positions = {"cost": "#1", "wear": "#2", first: "#1", second: "#2"}
    assert positions.keys() <= {value for _, labels, _ in named for value in labels.values()}
    assert anonymous == [
        (name, {label: positions.get(text, text) for label, text in labels.items()}, value)
        for name, labels, value in named
    ]


@pytest.mark.parametrize(
    "path", ["/", "/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"]
)
def test_no_open_route_names_a_column(drifting_server, path):
    response = drifting_server.http.get(path)

    assert response.status_code == 200
    assert not COLUMN_NAMES.search(response.text)


@pytest.mark.parametrize(
    ("authorization", "shows_names", "models_status"),
    [
        ("Bearer new-key", True, 200),
        ("Bearer old-key, new-key", True, 401),
        ("Bearer next-key,new-key", True, 401),
        (encode_basic("old-key\nnew-key\n"), True, 401),
        ("Bearer wrong", False, 401),
        ("Bearer ,", False, 401),
        ("Bearer " + "guess," * 8 + "new-key", False, 401),
        ("Digest new-key", False, 401),
        (encode_basic(""), False, 401),
        (encode_basic("wrong"), False, 401),
        ("Basic new-key!", False, 401),
        ("Basic a", False, 401),
    ],
)
def test_a_key_list_reveals_names_in_metrics_and_authorizes_no_other_route(
    drifting_server, authorization, shows_names, models_status
):
    metrics, models = (
        drifting_server.http.get(path, headers={"authorization": authorization})
        for path in ("/metrics", "/models")
    )

    assert (metrics.status_code, models.status_code) == (200, models_status)
    assert bool(COLUMN_NAMES.search(metrics.text)) == shows_names
    assert metrics.headers["cache-control"] == "no-store"

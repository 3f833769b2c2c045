import asyncio
import socket
from datetime import date

import httpx
import numpy as np
import pytest

import demur
from demur import AsyncClient, Client, ServiceError


def test_the_public_surface_is_small_and_all_there():
    assert [getattr(demur, name).__name__ for name in demur.__all__] == [
        "AsyncClient", "BundleError", "Client", "DemurError", "DeviceError", "InputError",
        "Predictor", "ServiceError",
    ]  # fmt: skip


def test_both_clients_answer_as_the_predictor_does_for_python_values(server, classifier, tree):
    rows = [tree | {"age": np.nan, "height": np.float32(21), "planted": date(2016, 1, 1)}]

    async def ask():
        async with AsyncClient(server.url) as client:
            answer = await client.predict(rows, model="trees", top_k=2)
            return answer, await client.models(), await client.model("trees")

    with Client(server.url) as client:
        found = client.predict(rows, model="trees", top_k=2), client.models(), client.model("trees")

    assert found == asyncio.run(ask())
    assert found[0]["predictions"] == classifier.predict(rows, top_k=2)


def test_a_refusal_carries_the_services_message_and_status(server):
    with (
        Client(server.url) as client,
        pytest.raises(ServiceError, match="Row 0, column 'speed'") as error,
    ):
        client.predict(np.array([[2, np.inf]]), model="machines")

    assert error.value.status == 422


def test_an_absent_service_is_named_without_its_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://user:secret@127.0.0.1:{unused.getsockname()[1]}"
        with Client(url) as client, pytest.raises(ServiceError, match="demur serve") as error:
            client.models()

    assert "secret" not in str(error.value)


@pytest.mark.parametrize(("refusals", "status"), [(2, None), (9, 429)])
def test_after_a_429_the_clients_wait_as_they_are_told_and_then_give_up(
    monkeypatch, refusals, status
):
    pauses, keys = [], []

    def respond(request):
        keys.append(request.headers["x-api-key"])
        if len(keys) > refusals:
            return httpx.Response(200, json={"models": []})
        return httpx.Response(429, headers={"Retry-After": "4"}, json={"detail": "Busy."})

    monkeypatch.setattr(demur.client, "sleep", pauses.append)
    with Client(api_key="k", transport=httpx.MockTransport(respond)) as client:
        try:
            found = client.models().get("status")
        except ServiceError as error:
            found = error.status

    assert (found, keys) == (status, ["k"] * (min(refusals, 3) + 1))
    assert [4 <= seconds <= 6 for seconds in pauses] == [True] * min(refusals, 3)

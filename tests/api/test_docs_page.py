"""Swagger UI at /docs. The `page` fixture blocks and reports any request to another host."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.api.browser import launch_browser, open_page  # noqa: F401
from tests.media import digits
from tests.processes import serving

REPOSITORY_MODELS = Path(__file__).parents[2] / "models"
MODEL_DETAILS = ["machines", "trees", "girth", "species", "wear", "clay", "Birch"]


def expand_operation(page, method, path):
    summary = page.locator(f'.opblock-summary-path[data-path="{path}"]')
    operation = page.locator(f".opblock-{method}", has=summary)
    expect(operation).to_be_visible()
    if "is-open" not in operation.get_attribute("class"):
        operation.locator(".opblock-summary-control").click()
    expect(operation.get_by_role("button", name="Execute")).to_be_visible()
    return operation


def execute_operation(page, operation):
    # Swagger UI applies a field's value after a debounce of 350 ms.
    if operation.locator(".examples-select, input").count():
        page.wait_for_timeout(500)
    with page.expect_response(lambda response: response.request.resource_type == "fetch") as event:
        operation.get_by_role("button", name="Execute").click()
    return event.value


def assert_every_operation_succeeds(page, server):
    paths = server.http.get("/openapi.json").json()["paths"]
    statuses = {}
    for path, methods in paths.items():
        for method in methods:
            operation = expand_operation(page, method, path)
            statuses[path] = execute_operation(page, operation).status
            operation.locator(".opblock-summary-control").click()
    assert {"/predict", "/feedback", "/v2/models/{name}/versions/{version}/infer"} < set(statuses)
    assert statuses == dict.fromkeys(statuses, 200)


def authorize(page, key):
    page.locator(".auth-wrapper > button.authorize").click()
    page.locator(".modal-ux input").fill(key)
    page.locator(".modal-ux button.authorize").click()


def test_with_one_model_every_prefilled_request_succeeds(page, workspace, tmp_path):
    shutil.copytree(workspace.models / "trees/1", tmp_path / "trees/7")
    with serving(tmp_path) as server:
        page.goto(f"{server.url}/docs")

        assert_every_operation_succeeds(page, server)

        assert server.metric("demur_feedback_error_count") == 0


def test_with_keys_examples_appear_only_after_authorization(page, workspace):
    with serving(workspace.models, api_keys="ключ") as server:
        page.goto(f"{server.url}/docs")
        for key, message in (("wrong", "That key is wrong."), ("a\x01b", "control character")):
            authorize(page, key)
            expect(page.get_by_role("alert")).to_contain_text(message)
            expect(page.locator(".modal-ux")).to_be_hidden()

        authorize(page, "ключ")
        expect(page.get_by_text("Enter an API key under")).to_be_hidden()
        assert_every_operation_succeeds(page, server)

        assert server.http.get("/docs/openapi.json").status_code == 401
        public_text = server.http.get("/openapi.json").text + server.http.get("/docs").text
        assert [detail for detail in MODEL_DETAILS if detail in public_text] == []

        page.locator(".auth-wrapper > button.authorize").click()
        page.locator(".modal-ux button", has_text="Logout").click()
        expect(page.get_by_text("Enter an API key under")).to_be_visible()


def test_selecting_a_model_selects_its_version_and_body(page, workspace, tmp_path):
    shutil.copytree(workspace.models / "machines/1", tmp_path / "machines/2")
    shutil.copytree(workspace.models / "trees/1", tmp_path / "trees/7")
    with serving(tmp_path) as server:
        page.goto(f"{server.url}/docs")
        operation = expand_operation(page, "post", "/v2/models/{name}/versions/{version}/infer")

        operation.locator(".examples-select select").first.select_option("trees")
        response = execute_operation(page, operation)

        assert response.url == f"{server.url}/v2/models/trees/versions/7/infer"
        assert response.status == 200


def test_the_prefilled_upload_form_needs_only_an_image(page, media_server, tmp_path):
    Image.fromarray(digits()[0][0]).save(tmp_path / "digit.png")
    page.goto(f"{media_server.url}/docs")
    operation = expand_operation(page, "post", "/predict")

    operation.locator(".body-param-content-type select").select_option("multipart/form-data")
    operation.locator("input[type=file]").set_input_files(tmp_path / "digit.png")
    response = execute_operation(page, operation)

    assert response.status == 200, response.text()


def test_every_infer_and_feedback_example_is_accepted(
    workspace, digit_models, topic_model, tmp_path
):
    sources = [*workspace.models.iterdir(), digit_models / "digits", topic_model.parent]
    for source in [*sources, REPOSITORY_MODELS / "diabetes"]:
        (tmp_path / source.name).symlink_to(source)
    with serving(tmp_path) as server:
        paths = server.http.get("/openapi.json").json()["paths"]

        def get_examples(path):
            return paths[path]["post"]["requestBody"]["content"]["application/json"]["examples"]

        for name, example in get_examples("/v2/models/{name}/infer").items():
            response = server.http.post(f"/v2/models/{name}/infer", json=example["value"])
            assert response.status_code == 200, response.text
            outputs = {output["name"]: output["data"] for output in response.json()["outputs"]}
            # The same row through /predict must get the same OOD score.
            [row] = server.predict(**get_examples("/predict")[name]["value"]).json()["predictions"]
            assert outputs["score"] == pytest.approx([row["ood"]["score"]])
        counts = [
            server.http.post("/feedback", json=example["value"]).json()["counted"]
            for example in get_examples("/feedback").values()
        ]
        assert counts == [0, 1] * 5

"""The status page during outages, with late responses, and with unusable API keys."""

import signal

import pytest
from playwright.sync_api import expect

from tests.api.browser import launch_browser, open_page  # noqa: F401
from tests.processes import serving
from tests.tables import trees

UNREACHABLE_TIMEOUT_MS = 5000


@pytest.fixture(scope="module")
def page_server(workspace):
    with serving(workspace.models) as server:
        yield server


@pytest.fixture(scope="module")
def authenticated_server(workspace):
    with serving(workspace.models, api_keys="sesame,clé-ключ") as server:
        yield server


def assert_unreachable(page):
    expect(page.locator("#state")).to_have_text("unreachable", timeout=UNREACHABLE_TIMEOUT_MS)
    expect(page.get_by_role("alert")).to_contain_text("Unreachable")
    expect(page.get_by_text("These figures are stale")).to_be_visible()
    expect(page.locator("#figures")).to_have_css("filter", "grayscale(1)")
    expect(page.locator("nav a:not([data-state=unreachable])")).to_have_count(0)
    assert "unreachable" in page.title()


def hold_requests(page, pattern):
    """Return a list that collects the routes of matching requests, which stay pending."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def click_predict(page):
    with page.expect_request("**/predict"):
        page.get_by_role("button", name="Predict").click()


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Use this key").click()


def test_a_suspended_or_stopped_service_is_unreachable_within_five_seconds(page, workspace):
    with serving(workspace.models) as server:
        server.predict(model="trees", inputs=trees(300, seed=7))
        page.goto(f"{server.url}/#trees")
        expect(page.locator("#state")).to_have_text("ok")

        server.process.send_signal(signal.SIGSTOP)
        try:
            assert_unreachable(page)
            expect(page.locator("#stale")).to_contain_text("when the state was ok")
        finally:
            server.process.send_signal(signal.SIGCONT)
        expect(page.locator("#state")).to_have_text("ok")
        expect(page.locator("#stale")).to_be_hidden()
        # The outage is a gap in the line, so the path has a second subpath.
        assert page.locator("#charts path").first.get_attribute("d").count("M") >= 2

        server.process.kill()
        assert_unreachable(page)


@pytest.mark.parametrize("pattern", ["**/machines/drift", "**/models/trees?*"])
def test_any_request_of_a_poll_times_out(page, page_server, pattern):
    page.goto(f"{page_server.url}/#trees")
    expect(page.locator("#name")).to_have_text("trees")

    hold_requests(page, pattern)

    assert_unreachable(page)


@pytest.mark.parametrize("status", [200, 502])
def test_an_html_page_from_a_proxy_is_unreachable(page, page_server, status):
    page.goto(f"{page_server.url}/#trees")
    expect(page.locator("#name")).to_have_text("trees")

    page.route("**/models", lambda route: route.fulfill(status=status, body="<h1>Proxy</h1>"))

    assert_unreachable(page)
    expect(page.get_by_role("alert")).to_contain_text(f"HTTP {status}")


def test_a_prediction_that_arrives_after_a_model_switch_is_dropped(page, page_server):
    response = page_server.predict(model="trees", inputs=trees(1, seed=0)).json()
    routes = hold_requests(page, "**/predict")
    page.goto(f"{page_server.url}/#trees")
    click_predict(page)

    page.get_by_role("link", name="machines").click()
    expect(page.get_by_label("speed")).to_be_visible()
    routes[0].fulfill(json=response)
    page.wait_for_timeout(500)

    assert page.inner_text("#answer") == ""


def test_a_late_prediction_does_not_replace_a_newer_one(page, page_server, tree):
    accepted = page_server.predict(model="trees", inputs=[tree]).json()
    rejected = page_server.predict(model="trees", inputs=[tree | {"height": 2000}]).json()
    routes = hold_requests(page, "**/predict")
    page.goto(f"{page_server.url}/#trees")
    click_predict(page)
    click_predict(page)
    page.wait_for_timeout(200)

    routes[1].fulfill(json=rejected)
    expect(page.locator("#answer h2")).to_contain_text("rejected")
    routes[0].fulfill(json=accepted)
    page.wait_for_timeout(500)

    assert "rejected" in page.inner_text("#answer h2")
    assert "From trees version 1" in page.inner_text("#answer")


def test_a_prediction_without_a_response_times_out(page, page_server):
    page.clock.install()
    hold_requests(page, "**/predict")
    page.goto(f"{page_server.url}/#trees")
    click_predict(page)

    page.clock.fast_forward(31_000)

    expect(page.locator("#answer")).to_have_text("The service did not respond within 30 s.")


def test_a_model_that_is_not_in_service_is_not_silently_replaced(page, page_server):
    page.goto(f"{page_server.url}/#removed")

    expect(page.get_by_role("alert")).to_contain_text("No model named removed is in service")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("sesamе", "That key is wrong."),
        ("🔑", "That key is wrong."),
        ("ses\0ame", "control character"),
        ("ses\x01ame", "control character"),
        ("k" * 100_000, "longer than 4096 bytes"),
        ("   ", "blank"),
    ],
    ids=["cyrillic", "emoji", "nul", "control", "too-long", "blank"],
)
def test_an_unusable_key_gets_a_message_and_can_be_entered_again(
    page, authenticated_server, key, message
):
    page.goto(authenticated_server.url)

    enter_key(page, key)
    expect(page.get_by_role("alert")).to_contain_text(message)
    page.reload()
    enter_key(page, "sesame")

    expect(page.locator("#name")).to_have_text("machines")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_configured_key_with_non_latin_letters_is_accepted(page, authenticated_server):
    page.goto(authenticated_server.url)

    enter_key(page, "clé-ключ")

    expect(page.locator("#name")).to_have_text("machines")


def test_figures_are_stale_once_the_key_is_revoked(page, authenticated_server):
    page.goto(authenticated_server.url)
    enter_key(page, "sesame")
    expect(page.locator("#state")).to_have_text("warming up")

    page.route("**/models", lambda route: route.continue_(headers={"X-API-Key": "revoked"}))

    expect(page.locator("#state")).to_have_text("stale")
    expect(page.get_by_label("API key")).to_be_visible()

"""What the status page shows: numbers, targets, charts and layout."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from demur import Client
from demur_training.problem import Problem
from demur_training.workflows.training import train
from tests.api.browser import launch_browser, open_page  # noqa: F401
from tests.media import digits
from tests.processes import serving
from tests.tables import machines, records, trees, write_csv

LONG_NAME = "W" * 60


@pytest.fixture(scope="module")
def page_server(workspace, tmp_path_factory):
    """Serve the workspace's regressor, a regressor of values near 1013.9, and long names."""
    directory = tmp_path_factory.mktemp("status_page")
    generator = np.random.default_rng(0)
    feature = generator.normal(size=400)
    noisy = feature + generator.normal(0, 0.2, 400)
    column, target = f"c{LONG_NAME}", f"t{LONG_NAME}"
    tables = {
        "pressure": ({"x": feature, "hpa": 1013.9 + noisy}, ["hpa"]),
        f"c{LONG_NAME}": (
            {column: feature, target: np.where(noisy > 0, f"a{LONG_NAME}", f"b{LONG_NAME}")},
            [target],
        ),
        f"r{LONG_NAME}": ({column: feature, target: 1e7 * noisy, "y": noisy**3}, [target, "y"]),
    }
    for name, (columns, targets) in tables.items():
        path = write_csv(directory / f"{name}.csv", records(columns))
        train(path, Problem(targets), directory / "models", None)
    shutil.copytree(workspace.models / "machines", directory / "models/machines")
    with serving(directory / "models") as server:
        yield server


def submit_row(page):
    """Click Predict, and return the row of the response."""
    with page.expect_response("**/predict") as response:
        page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer h2")).to_be_visible()
    return response.value.json()["predictions"][0]


def override_prediction(page, **fields):
    def fulfill_request(route):
        body = route.fetch().json()
        body["predictions"][0] |= fields
        route.fulfill(json=body)

    page.route("**/predict", fulfill_request)


def parse_numbers(text):
    return [float(n.replace(",", "")) for n in re.findall(r"-?\d[\d,.]*(?:e-?\d+)?", text)]


def get_description(parent, term):
    return parent.locator(f"dt:has-text('{term}') + dd")


def test_with_a_key_a_row_is_predicted_and_drift_appears_without_a_reload(page, workspace):
    with serving(workspace.models, api_keys="sesame") as server:
        page.goto(f"{server.url}/#trees")
        for key, expected in (("wrong", "That key is wrong."), ("sesame", "warming up")):
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Use this key").click()
            expect(page.get_by_text(expected, exact=True)).to_be_visible()

        for height, expected in (
            ("20", "accepted"),
            ("2000", "height: 2000 is far above"),
            ("<b>tall", "'<b>tall' is not a number"),
        ):
            page.get_by_label("height").fill(height)
            page.get_by_role("button", name="Predict").click()
            expect(page.locator("#answer")).to_contain_text(expected)
        with Client(server.url, api_key="sesame") as client:
            client.predict([r | {"girth": r["girth"] * 100} for r in trees(200, 1)], model="trees")

        expect(page.locator("#state")).to_have_text("drifting")
        expect(page.locator("#shifts b").first).to_have_text("girth")
        expect(page.locator("#charts figure")).to_have_count(3)
        expect(page.get_by_label("height")).to_have_value("<b>tall")


def test_an_image_and_a_text_are_predicted(page, media_server, tmp_path):
    images, labels = digits()
    Image.fromarray(images[0]).save(tmp_path / "digit.png")
    page.goto(f"{media_server.url}/#digits")

    page.locator("input[type=file]").set_input_files(tmp_path / "digit.png")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer h2")).to_have_text(f"{labels[0]} accepted")

    page.get_by_role("link", name="topics").click()
    page.locator("textarea").fill("qwpeoi zmxncb")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_contain_text("not made of words")


def test_a_prediction_is_shown_to_a_fraction_of_its_interval(page, page_server):
    page.goto(f"{page_server.url}/#pressure")

    row = submit_row(page)

    text = f"{page.inner_text('#answer h2')} {get_description(page, 'Interval').inner_text()}"
    low, high = row["interval"]
    expected = [row["prediction"], low, high]
    assert parse_numbers(text) == pytest.approx(expected, abs=(high - low) / 20)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((1013.9, 1013.52, 1014.28), ("1,013.9", "1,013.52 to 1,014.28")),
        ((123456789.4, 1e8, 1.5e8), ("123,456,789", "100,000,000 to 150,000,000")),
        ((-7654321, -7654321.02, -7654320.98), ("-7,654,321", "-7,654,321.02 to -7,654,320.98")),
        ((1.00002e-12, 1.00001e-12, 1.00003e-12), ("1.00002e-12", "1.00001e-12 to 1.00003e-12")),
        ((-2.0002e30, -2.0003e30, -2.0001e30), ("-2.0002e30", "-2.0003e30 to -2.0001e30")),
        ((1 + 2**-52, 1, 1 + 2**-52), ("1.0000000000000002", "1 to 1.0000000000000002")),
        ((-0.0, 0, 0), ("0", "0 to 0")),
    ],
    ids=["narrow", "millions", "negative", "tiny", "huge", "adjacent-doubles", "zero"],
)
def test_numbers_keep_their_integer_part_and_distinct_bounds(page, page_server, values, expected):
    uncertainty = {"epistemic": 538577.2, "aleatoric": 1.23456e-9}
    override_prediction(page, prediction=values[0], interval=values[1:], uncertainty=uncertainty)
    page.goto(f"{page_server.url}/#pressure")

    submit_row(page)

    assert page.inner_text("#answer h2") == f"{expected[0]} accepted"
    assert page.locator("#answer dd").all_inner_texts()[:3] == [expected[1], "538,577", "1.235e-9"]


def test_probabilities_are_ranked_and_never_rounded_to_certainty(page, page_server):
    probabilities = {"7": 0.99996, "3": 0.00004, "1": 0}
    override_prediction(page, prediction=7, probabilities=probabilities, prediction_set=[])
    page.goto(f"{page_server.url}/#c{LONG_NAME}")

    submit_row(page)

    assert get_description(page, "Probabilities").inner_text() == "7: >99.99%\n3: <0.01%\n1: 0%"
    assert get_description(page, "Prediction set").inner_text() == "empty"


def test_every_target_has_its_quality_and_its_answer(page, page_server):
    quality = page_server.http.get("/models/machines").json()["quality"]["targets"]
    page.goto(f"{page_server.url}/#machines")

    row = submit_row(page)

    for target in ("cost", "wear"):
        [rmse] = re.findall(rf"RMSE (\S+) for {target}", page.inner_text("#about"))
        assert float(rmse) == pytest.approx(quality[target]["rmse"], rel=1e-3)
        section = page.locator("#answer section", has=page.get_by_role("heading", name=target))
        variances = [row["uncertainty"][kind][target] for kind in ("epistemic", "aleatoric")]
        expected = [row["prediction"][target], *row["interval"][target], *variances]
        assert parse_numbers(section.inner_text()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_charts_compare_the_same_quantiles_for_every_target(page, workspace, worker_count):
    rows = [[row["load"], row["speed"]] for row in machines(700, seed=3)]
    with serving(workspace.models, workers=worker_count) as server:
        calibration = server.http.get("/models/machines").json()["usual_uncertainty"]
        page.goto(f"{server.url}/#machines")
        expect(page.locator("#charts figure")).to_have_count(5)
        predictions = []
        # These sizes fill the 256-row window partly, overflow it at once, and wrap around it.
        for row_count in (100, 500, 590, 700):
            with Client(server.url) as client:
                batch = rows[len(predictions) : row_count]
                predictions += client.predict(batch, model="machines")["predictions"]
            expect(page.locator("#about")).to_contain_text(f"{row_count} rows answered")
            # With two workers, the report may have been read while one of them was writing.
            with page.expect_response("**/machines/drift"):
                pass
            page.wait_for_timeout(300)

            for kind in ("epistemic", "aleatoric"):
                for index, target in enumerate(("cost", "wear")):
                    figure = page.locator("figure", has_text=f"{kind} uncertainty of {target}")
                    window = [row["uncertainty"][kind][target] for row in predictions[-256:]]
                    for name, level in (("Median", 0.5), ("90th percentile", 0.9)):
                        cells = figure.locator("tr", has_text=name).locator("td").all_inner_texts()
                        expected = [
                            np.quantile(window, level),
                            calibration[kind][str(level)][index],
                        ]
                        assert parse_numbers(" ".join(cells)) == pytest.approx(expected, rel=1e-3)


def test_a_chart_has_a_time_axis_and_draws_equal_values_at_equal_height(page, page_server):
    calibration = page_server.http.get("/models/machines").json()["usual_uncertainty"]

    def fulfill_report(route):
        route.fulfill(json=route.fetch().json() | {"rows": 9, "recent_uncertainty": calibration})

    page.route("**/machines/drift", fulfill_report)
    page.clock.set_fixed_time("2030-01-01T12:00:05")
    page.goto(f"{page_server.url}/#machines")

    figure = page.locator("figure").last
    expect(figure.locator(".time-axis text")).to_have_text(["11:59:40", "11:59:50", "12:00:00"])
    expect(figure.get_by_role("columnheader")).to_have_text(["Recent", "Calibration"])
    heights = page.evaluate(
        """() => [...document.querySelectorAll("figure:last-child g:has(path)")].map((group) =>
            [...group.children].map((shape) => shape.getBBox().y))"""
    )
    [[p90_reference, p90_recent], [median_reference, median_recent]] = heights
    assert [p90_recent, median_recent] == pytest.approx([p90_reference, median_reference], abs=0.1)
    assert p90_reference < median_reference


@pytest.mark.parametrize("name", [f"c{LONG_NAME}", f"r{LONG_NAME}"], ids=["classes", "targets"])
def test_long_names_and_huge_values_fit_320_pixels(page, page_server, name):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{page_server.url}/#{name}")
    page_server.predict(model=name, inputs=[[1e6 + index] for index in range(300)])
    expect(page.locator("#shifts b")).to_be_visible()

    for value in ("0.1", "1e6"):
        page.locator("#fields input").fill(value)
        submit_row(page)

        overflowing = page.evaluate(
            """() => [...document.querySelectorAll("body *")].filter((element) => {
                const card = element.parentElement.closest(".card") ?? document.body;
                return element.getBoundingClientRect().right > card.getBoundingClientRect().right;
            }).map((element) => element.outerHTML.slice(0, 80))"""
        )
        assert overflowing == []
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        # A value that wraps after a few digits also fits, but is not legible.
        assert page.locator("#answer dd").first.bounding_box()["width"] > 250

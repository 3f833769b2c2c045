"""Write the dashboards' JSON: python deploy/grafana/build_dashboards.py

Every query sums counters over replicas before it divides, so a panel is right for any number.
Every selector has one `job` and one `namespace`, so a dashboard shows one installation.
"""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    heatmap,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef(type_val="prometheus", uid="prometheus")
# Outside Kubernetes $namespace is empty, which matches the series that lack that label.
INSTALLATION = 'job="$job",namespace="$namespace"'
CHOSEN = INSTALLATION + ',model=~"$model",version=~"$version"'
STATES = {"warming up": "text", "ok": "green", "warning": "orange", "drifting": "red"}


def rate(metric, by="model", where="", chosen=CHOSEN):
    return f"sum by ({by}) (rate(demur_{metric}{{{chosen}{where}}}[$__rate_interval]))"


def mean(summary):
    return (
        f"{rate(f'{summary}_sum', 'model, target')} / {rate(f'{summary}_count', 'model, target')}"
    )


def in_service(metric, by="model"):
    """A version that was set aside keeps its last state, which must not show as today's."""
    serving = f"on (instance, model, version) demur_model_in_service{{{INSTALLATION}}} == 1"
    return f"max by ({by}) (demur_{metric}{{{CHOSEN}}} and {serving})"


def quantiles(histogram, levels, by="model"):
    return {
        f"{{{{model}}}} {{{{target}}}} p{level * 100:g}": (
            f"histogram_quantile({level}, {rate(f'{histogram}_bucket', f'le, {by}')})"
        )
        for level in levels
    }


def panel(kind, title, description, queries, unit="short", span=12, layout=None):
    built = kind.Panel().title(title).description(description).datasource(SOURCE).unit(unit)
    for letter, (legend, expression) in zip("ABCDEFGH", queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(letter)
        built.with_target(query.format(layout or PromQueryFormat.TIME_SERIES).range())
    return built.span(span).height(8)


def latest():
    return common.ReduceDataOptions().calcs(["last"])


def uncertainty(kind, meaning):
    usual = in_service(f"{kind}_uncertainty_calibration", "model, target, level")
    queries = quantiles(f"{kind}_uncertainty", (0.5, 0.9, 0.99), "model, target")
    queries["{{model}} {{target}} {{level}} at calibration"] = usual
    dashed = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})
    logarithmic = common.ScaleDistributionConfig().type(styles.ScaleDistribution.LOG).log(10)
    return (
        panel(timeseries, f"{kind.capitalize()} uncertainty", meaning, queries)
        .override_by_query("D", [dashed])
        .scale_distribution(logarithmic)
    )


def drift_panels():
    names = {str(i): models.ValueMappingResult(*pair) for i, pair in enumerate(STATES.items())}
    state = {"{{model}}": in_service("drift_state")}
    worst = "The worst state of any replica. Only `drifting` pages."
    flagged = rate("predictions_total", where=',outcome!="accepted"')
    by_le = {"{{le}}": rate("epistemic_uncertainty_bucket", "le")}
    tenths = rate("ood_p_value_bucket", "le", ',le=~"0\\\\.[1-9]|1(\\\\.0)?"')
    classes, quantities = (f'{CHOSEN},target{sign}""' for sign in ("=", "!="))
    errors = {"expected": mean("expected_error"), "real": mean("feedback_error")}
    return [
        panel(stat, "Alarm", worst, state, span=6)
        .mappings([models.ValueMap(names)])
        .color_mode(styles.BigValueColorMode.BACKGROUND)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(latest()),
        panel(statetimeline, "State", worst, state, span=18).mappings([models.ValueMap(names)]),
        panel(
            timeseries,
            "OOD rate against its level",
            "Normal traffic stays at or under the level.",
            {
                "{{model}}": f"{flagged} / {rate('predictions_total')}",
                "{{model}} level": in_service("ood_level"),
            },
            "percentunit",
        ),
        panel(
            timeseries,
            "Columns that moved",
            "In standard deviations. A column shows only while its test is in alarm.",
            {"{{model}} {{feature}}": in_service("drift_column_shift", "model, feature")},
        ).no_value("No column has moved"),
        uncertainty("epistemic", "Lack of knowledge. It rises when traffic leaves the data."),
        uncertainty("aleatoric", "Noise in the outcome. More rows will not lower it."),
        panel(
            heatmap,
            "Epistemic uncertainty, all rows",
            "Rows a second.",
            by_le,
            layout=PromQueryFormat.HEATMAP,
        ).calculate(False),
        panel(
            bargauge,
            "OOD p-values",
            "Rows a second, by tenth. Flat while traffic is normal; drift piles up on the left.",
            {"{{le}}": tenths},
            layout=PromQueryFormat.HEATMAP,
        )
        .orientation(styles.VizOrientation.VERTICAL)
        .reduce_options(latest()),
        panel(
            timeseries,
            "Accuracy, expected and real",
            "Of a classifier's served rows. The real one needs POST /feedback.",
            {f"{{{{model}}}} {n}": f"1 - {e.replace(CHOSEN, classes)}" for n, e in errors.items()},
            "percentunit",
            8,
        ),
        panel(
            timeseries,
            "RMSE, expected and real",
            "Of a regressor's served rows, in the target's units.",
            {
                f"{{{{target}}}} {n}": f"sqrt({e.replace(CHOSEN, quantities)})"
                for n, e in errors.items()
            },
            span=8,
        ),
        panel(
            timeseries,
            "Coverage against its level",
            "How often the set or interval held the label that came back.",
            {
                "{{model}} {{target}}": mean("feedback_coverage"),
                "{{model}} level": in_service("coverage_level"),
            },
            "percentunit",
            8,
        ),
    ]


def service_panels():
    # A request that failed before its model was known has empty labels.
    or_none = INSTALLATION + ',model=~"$model|",version=~"$version|"'
    waits = {"{{model}} p99": quantiles("queue_seconds", [0.99]).popitem()[1]}
    devices = f"count by (model, version, device) (demur_model_info{{{CHOSEN}}})"
    return [
        panel(
            timeseries,
            "Requests",
            "Answered, a second.",
            {"{{model}}": rate("request_seconds_count")},
            "reqps",
            8,
        ),
        panel(
            timeseries,
            "Rows",
            "A second.",
            {"{{outcome}}": rate("predictions_total", "outcome")},
            span=8,
        ),
        panel(
            timeseries,
            "Errors",
            "A second, by cause.",
            {"{{cause}}": rate("errors_total", "cause", chosen=or_none)},
            "reqps",
            8,
        ),
        panel(
            timeseries,
            "Latency",
            "From parsing to the answer.",
            quantiles("request_seconds", (0.5, 0.99)),
            "s",
            8,
        ),
        panel(
            timeseries,
            "The graph",
            "On one batch.",
            quantiles("inference_seconds", (0.5, 0.99)),
            "s",
            8,
        ),
        panel(timeseries, "Batch size", "Mean rows.", {"{{model}}": mean("batch_rows")}, span=8),
        panel(timeseries, "Wait in the queue", "For a batch to start.", waits, "s", 8),
        panel(
            timeseries,
            "Queue",
            "Rows that wait.",
            {"{{model}}": f"sum by (model) (demur_queue_rows{{{CHOSEN}}})"},
            span=8,
        ),
        panel(
            stat,
            "Device",
            "Replicas on each.",
            {"{{model}} {{version}} on {{device}}": devices},
            span=8,
        )
        .text_mode(styles.BigValueTextMode.VALUE_AND_NAME)
        .reduce_options(latest()),
    ]


def build_variable(name, matchers=""):
    selector = f"demur_model_info{{{matchers}}}" if matchers else "demur_model_info"
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def rendered(uid, title, panels):
    versions = build_variable("version", INSTALLATION + ',model=~"$model"')
    board = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["demur"])
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(build_variable("job"))
        .with_variable(build_variable("namespace", 'job="$job"'))
        .with_variable(build_variable("model", INSTALLATION))
        .with_variable(
            versions.multi(True)
            .include_all(True)
            .all_value(".+")
            .current(models.VariableOption(text="All", value="$__all"))
        )
    )
    for number, built in enumerate(panels, 1):
        board.with_panel(built.id(number))
    fields = json.loads(JSONEncoder().encode(board.build())) | {"id": None}
    return json.dumps(fields, indent=1, sort_keys=True) + "\n"


def dashboards():
    return {
        "drift.json": rendered("demur-drift", "demur: Epistemic drift", drift_panels()),
        "service.json": rendered("demur-service", "demur: Service", service_panels()),
    }


if __name__ == "__main__":
    for name, text in dashboards().items():
        (Path(__file__).with_name("dashboards") / name).write_text(text)

"""The Grafana dashboard, built with Grafana's own SDK."""

import json

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

from monitor._outputs.pages.findings import Tone

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
STREAM = 'stream="$stream"'
CLASS = f'{STREAM}, class=~"$class"'
CHOSEN = f'{CLASS}, method="$method"'
RATE = "$__rate_interval"
TONES = {Tone.GOOD: "green", Tone.UNKNOWN: "text", Tone.WARN: "orange", Tone.BAD: "red"}
Panel = stat.Panel | timeseries.Panel | bargauge.Panel


def query(expression: str, legend: str = "", instant: bool = False) -> prometheus.Dataquery:
    target = prometheus.Dataquery().expr(expression).legend_format(legend)
    return target.instant() if instant else target.range()


def panel(kind: Panel, title: str, about: str, width: int, *queries: prometheus.Dataquery) -> Panel:
    kind.title(title).description(about).datasource(SOURCE).span(width).height(8)
    for letter, target in zip("ABCDEFG", queries, strict=False):
        kind.with_target(target.ref_id(letter))
    return kind


def lines(title: str, about: str, unit: str, width: int, *queries: prometheus.Dataquery) -> Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI)
    chart = timeseries.Panel().unit(unit).legend(legend).tooltip(tooltip)
    return panel(chart.show_points(styles.VisibilityMode.NEVER), title, about, width, *queries)


def fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(colour)


def latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def coloured(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    thresholds = [models.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(thresholds)


def tile(title: str, about: str, target: prometheus.Dataquery, missing: str) -> Panel:
    """A single figure. It sets the base colour, or Grafana would show no data in green."""
    box = stat.Panel().graph_mode(styles.BigValueGraphMode.NONE).reduce_options(latest())
    box.text_mode(styles.BigValueTextMode.VALUE_AND_NAME).no_value(missing)
    return panel(box.thresholds(coloured((None, "text"))), title, about, 6, target).height(5)


def verdict(title: str, question: str, *words: str) -> Panel:
    """A tile for the monitor's own verdict, with a word for each tone. The worst replica counts."""
    expression = f'topk(1, max by (text) (prevalence_verdict{{{STREAM}, question="{question}"}}))'
    about = "Green means that the monitor knows it is fine, now, for the stream and its segments."
    box = tile(title, about, query(expression, "{{text}}", True), "No data")
    looks = {
        str(tone.value): models.ValueMappingResult(text=text, color=TONES[tone], index=tone.value)
        for tone, text in zip(Tone, words, strict=True)
    }
    return box.mappings([models.ValueMap(options=looks)]).thresholds(coloured((None, "orange")))


def headline() -> list[Panel]:
    shares = query(f"max by (class) (prevalence_estimate_ratio{{{CHOSEN}}})", "{{class}}", True)
    about = "Each class's share of the latest window. State says whether that window is current."
    return [
        verdict("State", "state", "Fine", "Unknown", "Warning", "Trouble"),
        tile("The true share", about, shares, "No estimate").unit("percentunit"),
        verdict("Has it moved?", "moved", "No", "Unknown", "Perhaps", "Yes"),
        verdict("Can it be trusted?", "trusted", "Yes", "Unconfirmed", "With care", "No"),
    ]


def shares() -> Panel:
    def one(metric: str, labels: str, legend: str) -> prometheus.Dataquery:
        return query(f"max(prevalence_{metric}_ratio{{{labels}}})", legend)

    chart = lines(
        "$class",
        "The band is the interval for the true share. The naive count takes every prediction at "
        "its word. With `season`, the baseline is that of the time of day or week.",
        "percentunit",
        12,
        one("estimate", CHOSEN, "true share"),
        one("lower", CHOSEN, "lower"),
        one("upper", CHOSEN, "upper"),
        one("baseline", CLASS, "baseline"),
        one("estimate", f'{CLASS}, method="cc"', "naive count"),
        one("estimate", f'{CLASS}, method="gpacc"', "textbook correction"),
        one("estimate", f'{CLASS}, method="audited"', "from audit labels"),
    )
    edge = {"lineWidth": 0, "hideFrom": {"legend": True, "tooltip": False, "viz": False}}
    looks = {
        "true share": ("blue", {"lineWidth": 2}),
        "lower": ("blue", edge),
        "upper": ("blue", edge | {"fillBelowTo": "lower", "fillOpacity": 20}),
        "baseline": ("gray", {"lineStyle": {"fill": "dash", "dash": [10, 10]}}),
        "naive count": ("orange", {}),
        "textbook correction": ("super-light-blue", {"lineStyle": {"fill": "dot"}}),
        "from audit labels": ("purple", {}),
    }
    for name, (colour, custom) in looks.items():
        settings = {f"custom.{key}": value for key, value in custom.items()}
        settings["color"] = {"mode": "fixed", "fixedColor": colour}
        chart.override_by_name(name, [models.DynamicConfigValue(*s) for s in settings.items()])
    return chart.repeat("class").repeat_direction("h").max_per_row(3).span(24)


def bars(title: str, about: str, target: prometheus.Dataquery, missing: str) -> Panel:
    gauge = bargauge.Panel().orientation(styles.VizOrientation.HORIZONTAL).reduce_options(latest())
    gauge.unit("percentunit").color_scheme(fixed("blue")).no_value(missing)
    return panel(gauge, title, about, 8, target)


def trust() -> list[Panel]:
    score = query(f"max(prevalence_misfit_score{{{STREAM}}})", "misfit score")
    about = "Above 1, no class mix explains the scores. A fault also shows as an anomaly."
    misfit = lines("Drift", about, "none", 8, score).min(0).axis_soft_max(1.2)
    misfit.thresholds(coloured((None, "transparent"), (1, "orange")))
    dashed = styles.GraphThresholdsStyleMode.DASHED
    misfit.thresholds_style(common.GraphThresholdsStyleConfig().mode(dashed))

    evidence = query(f"max by (evidence) (prevalence_evidence_info{{{STREAM}}})", "{{evidence}}")
    about = "True labels, scores that fit, drifted scores, or predictions that cannot be checked."
    rests = lines("What the estimate rests on", about, "none", 8, evidence).min(0).fill_opacity(40)

    gap = query(f"max by (method) (abs(prevalence_audit_gap_ratio{{{CLASS}}}))", "{{method}}")
    about = "Each method's largest gap from the estimate that uses true labels. Lower is better."
    audit = lines("Gap from the audit labels", about, "percentunit", 8, gap)
    return [rests, misfit, audit.no_value("No audit labels")]


def parts() -> list[Panel]:
    # Only `segment_key` is kept, so no label of the target's reaches a legend.
    adds = (
        f"max by (segment_key, class) ((prevalence_segment_estimate_ratio{{{CHOSEN}}}"
        f" - ignoring (method) prevalence_segment_baseline_ratio{{{CLASS}}})"
        " * ignoring (class, segment_key) group_left (segment_key)"
        f" prevalence_segment_traffic_ratio{{{STREAM}}})"
    )
    # A bar's length is the size of the move. A fall is told by its name, since it has no sign.
    ways = (
        f'label_replace({adds} >= 0, "way", "up", "", "")'
        f' or label_replace(-({adds} < 0), "way", "down", "", "")'
    )
    largest = query(f"sort_desc(topk(10, {ways}))", "{{segment_key}}: {{class}} {{way}}", True)
    firing = query(
        f"max by (segment_key, kind) (prevalence_segment_alert{{{STREAM}}}) == 1",
        "{{segment_key}}: {{kind}}",
    )
    estimates = query(
        f"max by (version, class) (prevalence_version_estimate_ratio{{{CLASS}}})",
        "{{version}}: {{class}}",
    )
    traffic = query(
        f"max by (version) (prevalence_version_traffic_ratio{{{STREAM}}})", "{{version}}: traffic"
    )
    about = "Each version's estimate on its own records, and its part of the traffic."
    return [
        bars(
            "What each segment adds to the move",
            "Its own move, times its part of the traffic.",
            largest,
            "No segments",
        ).min(0),
        lines("Segments' alerts", "1 while it fires.", "none", 8, firing).min(0).no_value("None"),
        lines("Model versions", about, "percentunit", 8, estimates, traffic).no_value("One model"),
    ]


def publishing() -> list[Panel]:
    def figure(name: str) -> prometheus.Dataquery:
        expression = f"max by (period, class) (prevalence_period_{name}_ratio{{{CLASS}}})"
        evidence = f"max by (period, evidence) (prevalence_period_evidence_info{{{STREAM}}})"
        expression += f" * on (period) group_left (evidence) topk by (period) (1, {evidence})"
        legend = f"{{{{period}}}}: {{{{class}}}}, {name} ({{{{evidence}}}})"
        return query(expression, legend, True)

    periods = bars(
        "The last closed periods", "With their intervals.", figure("estimate"), "No periods"
    )
    for name in ("lower", "upper"):
        periods.with_target(figure(name).ref_id(name))

    def quality(name: str, words: str) -> prometheus.Dataquery:
        expression = f"max by (period, class, figure) (prevalence_period_{name}{{{CLASS}}})"
        return query(expression, f"{{{{period}}}}: {{{{class}}}}, {words}, {{{{figure}}}}", True)

    about = "In the last closed periods, by their labels."
    rates = bars(
        "Precision and recall", about, quality("precision_ratio", "precision"), "No labels"
    )
    rates.with_target(quality("recall_ratio", "recall").ref_id("recall"))
    missed = bars("Missed by the classifier", about, quality("missed", "missed"), "No labels")
    errors = f"max by (reviewer, class) (prevalence_reviewer_error_ratio{{{CLASS}}})"
    wrong = query(errors, "{{reviewer}}: {{class}}", True)
    backlog = query(f"max(prevalence_review_backlog_records{{{STREAM}}})", "waiting")
    by_reviewer = query(
        f"max by (reviewer) (prevalence_reviewer_backlog_records{{{STREAM}}})", "{{reviewer}}"
    )
    labels = query(
        f"max by (outcome) (increase(prevalence_labels_total{{{STREAM}}}[1h])) > 0", "{{outcome}}"
    )
    return [
        periods.min(0),
        rates.min(0).max(1),
        missed.min(0).unit("short"),
        bars(
            "Reviewers' errors", "Against gold labels, by the true class.", wrong, "None checked"
        ).min(0),
        lines(
            "Review backlog",
            "Chosen records that wait for a label.",
            "short",
            8,
            backlog,
            by_reviewer,
        )
        .min(0)
        .no_value("No review queue"),
        lines("Labels an hour", "By what became of them.", "short", 8, labels)
        .min(0)
        .no_value("None"),
    ]


def flow() -> list[Panel]:
    accepted = query(f"max(rate(prevalence_records_total{{{STREAM}}}[{RATE}]))", "accepted")
    reasons = f"max by (reason) (rate(prevalence_rejected_records_total{{{STREAM}}}[{RATE}])) > 0"
    rejected = query(reasons, "{{reason}}")
    lag = query(f"max(prevalence_lag_seconds{{{STREAM}}})", "lag")
    about = "The status page shows the latest, with their causes."
    return [
        lines("Records a second", "Those that were counted.", "short", 8, accepted).min(0),
        lines("Rejections a second", about, "short", 8, rejected).no_value("None"),
        lines("Lag", "From a record's time until it is counted.", "s", 8, lag).min(0),
    ]


def variable(name: str, text: str) -> dashboard.QueryVariable:
    refresh = models.VariableRefresh.ON_TIME_RANGE_CHANGED
    selector = dashboard.QueryVariable(name).label(name.title())
    return selector.datasource(SOURCE).query(text).refresh(refresh)


def annotation(kind: str, colour: str) -> dashboard.AnnotationQuery:
    marks = dashboard.AnnotationQuery().name(kind).datasource(SOURCE).enable(True)
    marks.icon_color(colour).expr(f'prevalence_alert{{{STREAM}, kind="{kind}"}} == 1')
    return marks


def build() -> str:
    # The primary method sorts first, which makes it the default. Those of the whole time range
    # follow, so that the list is not empty while the monitor is down.
    primary = f"prevalence_primary_info{{{STREAM}}}"
    methods = (
        f"query_result(sort_desc(3 * group by (method) ({primary})"
        f" or 2 * group by (method) (last_over_time({primary}[$__range]))"
        f" or group by (method) (last_over_time(prevalence_estimate_ratio{{{STREAM}}}[$__range]))))"
    )
    classes = variable("class", f"label_values(prevalence_estimate_ratio{{{STREAM}}}, class)")
    owner_label = dashboard.TextBoxVariable("owner_label").label("Owner's label")
    owners = variable("owner", "label_values(prevalence_records_total, $owner_label)")
    board = dashboard.Dashboard("Class prevalence").uid("prevalence-monitor").refresh("30s")
    board.tags(["prevalence-monitor"]).time("now-6h", "now")
    board.tooltip(models.DashboardCursorSync.CROSSHAIR)
    for selector in (
        dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        owner_label.default_value("team").current(models.VariableOption(text="team", value="team")),
        owners.multi(True).include_all(True).all_value(".*"),
        variable(
            "stream", 'label_values(prevalence_records_total{$owner_label=~"$owner"}, stream)'
        ),
        classes.multi(True).include_all(True).sort(models.VariableSort.ALPHABETICAL_ASC),
        variable("method", methods).regex('/method="([^"]+)"/'),
    ):
        board.with_variable(selector)
    for kind, colour in (("shift", "red"), ("change", "orange"), ("anomaly", "purple")):
        board.annotation(annotation(kind, colour))
    rows = {
        None: headline(),
        "True shares": [shares()],
        "Trust": trust(),
        "Segments and versions": parts(),
        "Periods and labels": publishing(),
        "Traffic": flow(),
    }
    for title, panels in rows.items():
        if title:
            board.with_row(dashboard.Row(title))
        for each_panel in panels:
            board.with_panel(each_panel)
    document = json.loads(JSONEncoder().encode(board.build()))
    for number, placed in enumerate(document["panels"], 1):
        placed["id"] = number
    for marks in document["annotations"]["list"]:  # the SDK lacks Prometheus's own annotation keys
        marks["titleFormat"] = "{{kind}} {{class}} {{direction}}"
    return json.dumps(document, indent=1, sort_keys=True) + "\n"

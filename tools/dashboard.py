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

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
STREAM = 'stream="$stream"'
CLASS = f'{STREAM}, class=~"$class"'
CHOSEN = f'{CLASS}, method="$method"'
RATE = "$__rate_interval"
Panel = stat.Panel | timeseries.Panel | bargauge.Panel


def query(expression: str, legend: str = "", instant: bool = False) -> prometheus.Dataquery:
    found = prometheus.Dataquery().expr(expression).legend_format(legend)
    return found.instant() if instant else found.range()


def panel(kind: Panel, title: str, about: str, width: int, *queries: prometheus.Dataquery) -> Panel:
    kind.title(title).description(about).datasource(SOURCE).span(width).height(8)
    for letter, target in zip("ABCDEF", queries, strict=False):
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


def answer(title: str, about: str, target: prometheus.Dataquery) -> Panel:
    box = stat.Panel().graph_mode(styles.BigValueGraphMode.NONE).reduce_options(latest())
    return panel(box.no_value("Unknown"), title, about, 8, target).height(5)


def verdict(title: str, about: str, cases: list[tuple[str, str, str]]) -> Panel:
    """Shows the words and colour of the first case whose condition holds."""
    expression = " or ".join(f"0 * ({case[0]}) + {i}" for i, case in enumerate(cases))
    words = {
        str(i): models.ValueMappingResult(text=text, color=colour, index=i)
        for i, (_, text, colour) in enumerate(cases)
    }
    box = answer(title, about, query(expression, instant=True))
    return box.mappings([models.ValueMap(options=words)])


def firing(kind: str, family: str = "prevalence_alert") -> str:
    return f'max({family}{{{STREAM}, kind="{kind}"}}) == 1'


def answers() -> list[Panel]:
    estimated = f"count(prevalence_estimate_ratio{{{STREAM}}})"
    audited = f'count(prevalence_estimate_ratio{{{STREAM}, method="audited", method="$method"}})'
    shares = query(f"max by (class) (prevalence_estimate_ratio{{{CHOSEN}}})", "{{class}}", True)
    about = "Each class's share of the latest window, corrected for the classifier's mistakes."
    now = answer("What is the true share now?", about, shares)
    moved = [
        (firing("shift"), "Yes", "red"),
        (firing("shift", "prevalence_segment_alert"), "Yes, in a segment", "red"),
        (firing("change"), "Early warning", "orange"),
        (estimated, "No", "green"),
    ]
    trusted = [
        (f"max(prevalence_audit_biased{{{STREAM}}}) == 1", "Labels look biased", "orange"),
        (audited, "Yes, it rests on labels", "green"),
        (firing("anomaly"), "No, the scores changed", "red"),
        (f"max(abs(prevalence_audit_gap_ratio{{{CHOSEN}}})) > 0.1", "Labels disagree", "orange"),
        (f"max(prevalence_misfit_testable{{{STREAM}}}) == 0", "Not tested", "text"),
        (estimated, "No fault seen", "green"),
    ]
    return [
        now.unit("percentunit").decimals(1).color_scheme(fixed("blue")).no_value("No estimate"),
        verdict("Has it moved?", "Further from the baseline than the tolerance.", moved),
        verdict("Can it be trusted?", "Some drift shows only in true labels.", trusted),
    ]


def shares() -> Panel:
    def one(metric: str, labels: str, legend: str) -> prometheus.Dataquery:
        return query(f"max(prevalence_{metric}_ratio{{{labels}}})", legend)

    chart = lines(
        "$class",
        "The band is the interval for the true share. The naive count takes every prediction at "
        "its word.",
        "percentunit",
        12,
        one("estimate", CHOSEN, "true share"),
        one("lower", CHOSEN, "lower"),
        one("upper", CHOSEN, "upper"),
        one("baseline", CLASS, "baseline"),
        one("estimate", f'{CLASS}, method="cc"', "naive count"),
        one("estimate", f'{CLASS}, method="audited"', "from audit labels"),
    )
    edge = {"lineWidth": 0, "hideFrom": {"legend": True, "tooltip": False, "viz": False}}
    looks = {
        "true share": ("blue", {"lineWidth": 2}),
        "lower": ("blue", edge),
        "upper": ("blue", edge | {"fillBelowTo": "lower", "fillOpacity": 20}),
        "baseline": ("gray", {"lineStyle": {"fill": "dash", "dash": [10, 10]}}),
        "naive count": ("orange", {}),
        "from audit labels": ("purple", {}),
    }
    for name, (colour, custom) in looks.items():
        settings = {f"custom.{key}": value for key, value in custom.items()}
        settings["color"] = {"mode": "fixed", "fixedColor": colour}
        chart.override_by_name(name, [models.DynamicConfigValue(*s) for s in settings.items()])
    return chart.repeat("class").repeat_direction("h").max_per_row(3).span(24)


def trust() -> list[Panel]:
    steps = [models.Threshold(color="green"), models.Threshold(value=1, color="red")]
    score = query(f"max(prevalence_misfit_score{{{STREAM}}})", "misfit score")
    about = "Above 1, no mix of the classes explains the scores: the model or its input changed."
    misfit = lines("Misfit", about, "none", 8, score).min(0).axis_soft_max(1.2)
    dashed = styles.GraphThresholdsStyleMode.DASHED
    misfit.thresholds(
        dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    )
    misfit.thresholds_style(common.GraphThresholdsStyleConfig().mode(dashed))
    gap = query(f"max by (method) (abs(prevalence_audit_gap_ratio{{{CLASS}}}))", "{{method}}")
    about = "Each method's largest gap from the estimate that uses true labels. Lower is better."
    audit = lines("Gap from the audit labels", about, "percentunit", 8, gap)
    plain = "instance, job, stream, method"
    moves = query(
        f"topk(10, max without ({plain}) (abs(prevalence_segment_estimate_ratio{{{CHOSEN}}}"
        f" - ignoring (method) prevalence_segment_baseline_ratio{{{CLASS}}})))",
        instant=True,
    )
    bars = bargauge.Panel().orientation(styles.VizOrientation.HORIZONTAL).reduce_options(latest())
    bars.unit("percentunit").min(0).color_scheme(fixed("blue")).no_value("No segments")
    about = "How far each is from its own baseline."
    return [
        misfit,
        audit.no_value("No audit labels"),
        panel(bars, "Segments that moved most", about, 8, moves),
    ]


def flow() -> list[Panel]:
    accepted = query(f"sum(rate(prevalence_records_total{{{STREAM}}}[{RATE}]))", "accepted")
    reasons = f"sum by (reason) (rate(prevalence_rejected_records_total{{{STREAM}}}[{RATE}])) > 0"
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
    found = dashboard.QueryVariable(name).label(name.title())
    return found.datasource(SOURCE).query(text).refresh(refresh)


def annotation(kind: str, colour: str) -> dashboard.AnnotationQuery:
    found = dashboard.AnnotationQuery().name(kind).datasource(SOURCE).enable(True)
    found.icon_color(colour).expr(f'prevalence_alert{{{STREAM}, kind="{kind}"}} == 1')
    return found


def build() -> str:
    # The primary method sorts first, which makes it the default.
    methods = (
        f"query_result(sort_desc(2 * max by (method) (prevalence_primary_info{{{STREAM}}})"
        f" or group by (method) (prevalence_estimate_ratio{{{STREAM}}})))"
    )
    classes = variable("class", f"label_values(prevalence_estimate_ratio{{{STREAM}}}, class)")
    board = dashboard.Dashboard("Class prevalence").uid("prevalence-monitor").refresh("30s")
    board.tags(["prevalence-monitor"]).time("now-6h", "now")
    board.tooltip(models.DashboardCursorSync.CROSSHAIR)
    for each in (
        dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        variable("stream", "label_values(prevalence_records_total, stream)"),
        classes.multi(True).include_all(True).sort(models.VariableSort.ALPHABETICAL_ASC),
        variable("method", methods).regex('/method="([^"]+)"/'),
    ):
        board.with_variable(each)
    for kind, colour in (("shift", "red"), ("change", "orange"), ("anomaly", "purple")):
        board.annotation(annotation(kind, colour))
    rows = {None: answers(), "True shares": [shares()], "Trust": trust(), "Traffic": flow()}
    for title, panels in rows.items():
        if title:
            board.with_row(dashboard.Row(title))
        for each_panel in panels:
            board.with_panel(each_panel)
    found = json.loads(JSONEncoder().encode(board.build()))
    for number, each in enumerate(found["panels"], 1):
        each["id"] = number
    for each in found["annotations"]["list"]:  # the SDK lacks Prometheus's own annotation keys
        each["titleFormat"] = "{{kind}} {{class}} {{direction}}"
    return json.dumps(found, indent=1, sort_keys=True) + "\n"

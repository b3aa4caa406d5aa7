// The tables, and the order in which a view is drawn.

const MOST_CHARTS = 5;
const FIRST_ROWS = 8;
const TONES = { shift: "bad", anomaly: "bad", change: "warn" };
const chosen = { expanded: new Set(), charted: null };
let redraw = () => {};

const badge = (kind, text = kind) => h(`span.badge.${TONES[kind] ?? ""}`, {}, text);

function drawSection(id, heading, about, columns, rows, style) {
  const all = chosen.expanded.has(id) || rows.length <= FIRST_ROWS + 2;
  const expand = () => chosen.expanded.add(id) && redraw();
  fill(id, rows.length ? [
    h("h2", {}, heading),
    about && h("p.quiet", {}, about),
    table(columns, all ? rows : rows.slice(0, FIRST_ROWS), style),
    !all && h("button.plain", { onclick: expand }, `Show all ${count(rows.length)}`),
  ] : []);
}

function drawClasses(view, rows) {
  const chart = (row) => () => {
    chosen.charted = row.name;
    redraw();
    byId("charts").scrollIntoView({ block: "nearest" });
  };
  const name = (row) => (rows.length > MOST_CHARTS ? h("button.link", { onclick: chart(row), title: "Chart this class" }, row.name) : row.name);
  const columns = [
    ["Class", "", name],
    ["True share", "number", (row) => h("b", {}, percent(row.share))],
    ["Interval", "number.wide", (row) => (row.lower == null ? "–" : `${percent(row.lower)} to ${percent(row.upper)}`)],
    ["Naive count", "number.wide", (row) => percent(row.naive)],
    ...(view.audit ? [["From audit labels", "number.wide", (row) => percent(row.audited)]] : []),
    ["Baseline", "number", (row) => percent(row.baseline)],
    ["Move, points", "number.wide", (row) => (row.move == null ? "–" : points(row.move))],
    ["Alerts", "wide", (row) => row.alerts.map((alert) => badge(alert.kind, `${alert.kind} ${alert.direction}`))],
  ];
  const { series } = view.chart;
  const current = view.status === "ok" && rows[0].share != null;
  const about = current && `${counted(last(series.records), "record")} up to ${moment(view, last(series.end))}, by the method ${view.primary}. Evidence: ${view.chart.evidence}.`;
  drawSection("classes", view.source ? "The last window" : "The latest window", about, columns, current ? rows : []);
}

function drawSegments(view, open) {
  const columns = [
    [segmentName(view.segment_by), "", (s) => h("button.link", { onclick: () => open(s.segment) }, segmentName(s.segment))],
    ["Moved most", "", (s) => (s.share == null ? "too few records" : view.classes[s.class])],
    ["True share", "number", (s) => percent(s.share)],
    ["Baseline", "number.wide", (s) => percent(s.baseline)],
    ["Records", "number.wide", (s) => count(s.records)],
    ["Reference", "wide", (s) => (s.pooled ? "pooled" : "its own")],
    ["Alerts", "", (s) => s.alerts.map((kind) => badge(kind))],
  ];
  const about = view.segments.some((s) => s.pooled) && "A segment that uses the pooled reference can be far off if its scores differ from the rest.";
  drawSection("segments", "Segments that moved most", about, columns, view.segments);
}

// With two classes each shift is mirrored by one of the other, which says nothing new.
function withoutMirrors(view, rows) {
  const events = view.chart.events;
  const mirrored = (e) => e.class === rows[1].name && events.some((o) => o.class === rows[0].name && o.end === e.end && o.kind === e.kind && o.state === e.state);
  return rows.length > 2 ? events : events.filter((event) => !mirrored(event));
}

function drawEvents(view, rows) {
  const events = withoutMirrors(view, rows).filter((event) => event.state === "firing" || event.kind !== "change");
  const ended = (e) => (e.class == null ? "The scores fit again." : `${named(e.class)} is no longer ${e.direction} from its baseline.`);
  const columns = [
    ["When", "tight", (e) => (view.source || view.is_time ? moment(view, e.end) : utc(e.time / 1000))],
    ["Alert", "tight", (e) => (e.state === "firing" ? badge(e.kind) : badge("", "cleared"))],
    ["What happened", "", (e) => (e.state === "firing" ? e.message : ended(e))],
  ];
  const heading = view.source ? "When alerts would have fired" : "Recent alerts";
  drawSection("events", heading, null, columns, view.source ? events : events.toReversed(), "prose");
}

function drawRejections(view) {
  const totals = Object.entries(view.rejected).map(([reason, n]) => `${count(n)} ${reason}`);
  const columns = [
    ...(view.source ? [] : [["When", "tight", (r) => utc(r.time)]]),
    ["Reason", "tight", (r) => r.reason],
    ["What was wrong", "", (r) => [r.message, h("code", {}, r.record)]],
  ];
  drawSection("rejections", "Latest rejections", totals.length > 0 && `In all: ${totals.join(", ")}.`, columns, view.rejections, "prose");
}

function segmentChooser(view, open) {
  const current = JSON.stringify(view.chart.segment);
  const names = new Map(view.segments.map((s) => [JSON.stringify(s.segment), segmentName(s.segment)]));
  if (view.chart.segment.length) names.set(current, segmentName(view.chart.segment));
  const options = [["[]", "Whole stream"], ...[...names].sort((a, b) => a[1].localeCompare(b[1]))];
  return chooser("Segment", options, current, (value) => open(JSON.parse(value)));
}

function warnings(view) {
  const text = "The stream's pred follows another threshold than the reference's did, so the naive count and gacc are biased.";
  return view.rule_differs ? [notice("warn", "Another decision rule", text)] : [];
}

// `open` shows another segment.
function drawView(view, title, open) {
  const rows = standings(view);
  const heading = [title, ...view.chart.segment].join(" / ");
  document.title = `${heading} · prevalence-monitor`;
  fill("title", heading);
  const picked = rows.filter((row) => row.name === chosen.charted);
  const charted = [...new Set([...picked, ...rows])].slice(0, rows.length === 2 ? 1 : MOST_CHARTS);
  drawCharts(view, charted.map((row) => row.c));
  drawClasses(view, rows);
  drawSegments(view, open);
  drawEvents(view, rows);
  drawRejections(view);
  return rows;
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw());

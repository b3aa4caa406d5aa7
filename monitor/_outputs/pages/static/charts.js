// The charts: one for each chosen class, and one for the misfit score.

const CURVES = {
  share: { label: "true share, estimated", width: 2 },
  naive: { label: "naive count", width: 1.25 },
  textbook: { label: "textbook correction", width: 1, dash: [2, 3], auto: false },
  baseline: { label: "baseline", width: 1.25, dash: [5, 4] },
  advised: { label: "advised method", width: 2 },
  audited: { label: "from audit labels", width: 1.5 },
  truth: { label: "from the file's labels", width: 1.5 },
};
// For ticks at least this many seconds apart: the label, and what is added at a new year, month or day.
const DATED = "\n{YYYY}-{MM}-{DD}";
const TIME_TICKS = [
  [86400, "{MMM} {D}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DATED, null, DATED, null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", DATED, null, DATED, null, null, null, 1],
  [0.001, ":{ss}.{fff}", DATED, null, DATED, null, null, null, 1],
];
const CHART_HEIGHT = 210;
const UNZOOMED = { from: null, to: null };
const charts = new Map();

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const position = (view, end) => (view.is_time ? end / 1e6 : end);

function drawCharts(view, classes) {
  const { series } = view;
  const drawable = view.window && series.end.length > 1 && series.share;
  byId("charts").hidden = !drawable;
  fill("axis", view.is_time ? "Over time, UTC" : "Over time, in records");
  fill("zoom", zoomButtons());
  const names = Object.keys(CURVES).filter((n) => series[n] && (n !== "audited" || !["blend", "audited"].includes(view.primary)));
  const wanted = drawable ? classes.map((c) => classChart(view, c, names)) : [];
  if (drawable && series.misfit.some((score) => score != null)) wanted.push(misfitChart(view));
  const theme = colour("panel");
  const keys = wanted.map((w) => JSON.stringify([view.name, view.segment, w.title, names, theme]));
  if (!same(keys, [...charts.keys()])) {
    keepingFocus(byId("plots"), () => {
      charts.forEach((chart) => chart.remove());
      charts.clear();
      wanted.forEach((chart, i) => charts.set(keys[i], new Chart(view, chart)));
    });
  }
  wanted.forEach((chart, i) => charts.get(keys[i]).show(view, chart));
  drawKey(view, names, wanted.flatMap((chart) => chart.spans));
}

function drawKey(view, names, spans) {
  const isUncorrected = view.shares.some((row) => row.figure.evidence === "uncorrected");
  const labels = {
    share: isUncorrected ? "estimate, uncorrected at present" : CURVES.share.label,
    baseline: baselineName(view, "baseline"),
    textbook: textbookName(view, CURVES.textbook.label),
    advised: `${view.advised}, as advised`,
  };
  const items = names.map((name) => [name, labels[name] ?? CURVES[name].label, CURVES[name].dash ? "dashed" : ""]);
  if (view.series.lower) items.splice(1, 0, ["band", `${100 * view.confidence}% interval`, "area"]);
  for (const kind of ["shift", "anomaly", "misfit"]) {
    if (spans.some((span) => span.kind === kind)) items.push([kind, `${kind} alert`, "area"]);
  }
  fill("key", items.map(([name, label, style]) => h(`li.${style}`, { "data-mark": name }, label)));
}

function classChart(view, c, names) {
  const { series } = view;
  const edge = (name) => ({ values: series[name]?.[c] ?? series.end.map(() => null), width: 0, name: "band" });
  const bounds = (i) => (series.lower?.[c][i] == null ? "" : ` (${percent(series.lower[c][i])} to ${percent(series.upper[c][i])})`);
  const lines = names.toReversed().map((name) => ({ ...CURVES[name], name, values: series[name][c] }));
  return {
    title: view.classes[c],
    lines: [edge("upper"), edge("lower"), ...lines],
    bands: [{ series: [1, 2], fill: colour("band") }],
    spans: view.spans.filter((span) => span.kind === "anomaly" || span.class === view.classes[c]),
    range: (_, low, high) => {
      const margin = Math.max((high - low) * 0.12, high * 0.02, 1e-4);
      return [Math.max(low - margin, 0), Math.min(high + margin, 1)];
    },
    tick: (value) => `${+(100 * value).toPrecision(4)}%`,
    reading: (i) => `${percent(series.share[c][i])}${bounds(i)}, naive ${percent(series.naive?.[c][i])}`,
  };
}

function misfitChart(view) {
  const { misfit } = view.series;
  return {
    title: "Drift (above 1, no mix fits the scores)",
    lines: [
      { ...CURVES.baseline, name: "warn", values: misfit.map(() => 1) },
      { width: 1.5, name: "ink", values: misfit },
    ],
    spans: view.spans.filter((span) => !span.class),
    range: (_, low, high) => [0, 1.15 * high],
    tick: String,
    reading: (i) => misfit[i]?.toFixed(2) ?? "–",
  };
}

class Chart {
  constructor(view, chart) {
    this.readout = h("span", { role: "status" });
    const caption = h("figcaption", {}, h("h3", {}, breakable(chart.title)), this.readout);
    const controls = { tabIndex: 0, "data-name": chart.title, "aria-describedby": "zoom-help", onkeydown: (event) => onChartKey(this, event) };
    this.figure = h("figure", controls, caption);
    byId("plots").append(this.figure);
    const axis = {
      stroke: colour("quiet"),
      font: `12px ${getComputedStyle(document.body).fontFamily}`,
      grid: { stroke: colour("rule"), width: 1 },
      ticks: { show: false },
    };
    const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });
    const bottom = view.is_time ? { size: 44, values: TIME_TICKS } : { size: 28, values: (_, ticks) => ticks.map(compact.format) };
    this.options = {
      height: CHART_HEIGHT,
      padding: [8, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false }, bind: { dblclick: () => () => choose(UNZOOMED) } },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: { x: { time: view.is_time, range: (_, first, last) => zoom() ?? [first, last] }, y: { range: chart.range } },
      axes: [
        { ...axis, ...bottom, space: 70, grid: { show: false } },
        { ...axis, size: 52, values: (_, ticks) => ticks.map(chart.tick) },
      ],
      series: [{}, ...chart.lines.map(({ name, width, dash, auto = true }) => ({ stroke: colour(name), width, dash, auto, points: { show: false } }))],
      bands: chart.bands,
      hooks: {
        init: [(plot) => followTouches(plot)],
        drawClear: [(plot) => this.shade(plot)],
        setCursor: [(plot) => this.read(plot.cursor.idx)],
        setSelect: [zoomToSelection],
      },
    };
    this.figure.onblur = () => (this.picked = null);
    this.observer = new ResizeObserver(() => this.plot?.setSize({ width: this.figure.clientWidth, height: CHART_HEIGHT }));
    this.observer.observe(this.figure);
  }

  show(view, chart) {
    Object.assign(this, { view, chart });
    const data = [view.series.end.map((end) => position(view, end)), ...chart.lines.map((line) => line.values)];
    if (!this.plot) this.plot = new uPlot({ ...this.options, width: this.figure.clientWidth }, data, this.figure);
    else this.plot.setData(data);
    // uPlot sets its scales in a microtask.
    queueMicrotask(() => this.picked != null && this.pick(this.picked));
  }

  // Puts the cursor on the point at this position, where it stays as new points come.
  pick(at) {
    this.picked = at;
    this.plot.setCursor({ left: this.plot.valToPos(at, "x"), top: 0 });
  }

  read(i) {
    const end = this.view.series.end[i];
    const text = end == null ? "" : `${moment(this.view, end)}: ${this.chart.reading(i)}`;
    if (text !== this.readout.textContent) this.readout.textContent = text;
  }

  shade({ ctx, bbox, scales, valToPos }) {
    const x = (at) => valToPos(Math.min(Math.max(at, scales.x.min), scales.x.max), "x", true);
    ctx.save();
    for (const { kind, ...span } of this.chart.spans) {
      const [from, to] = [span.from, span.to ?? Infinity].map((end) => position(this.view, end));
      if (to < scales.x.min || from > scales.x.max) continue;
      const width = Math.max(x(to) - x(from), 3);
      ctx.fillStyle = colour(kind);
      ctx.fillRect(x(to) - width, bbox.top, width, bbox.height);
    }
    ctx.restore();
  }

  remove() {
    this.observer.disconnect();
    this.plot?.destroy();
    this.figure.remove();
  }
}

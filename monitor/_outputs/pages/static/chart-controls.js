// Reading and zooming the charts, by mouse, touch, keys or buttons. They all show one range.

const LEAST_DRAG = 8;
const ZOOM_HELP = "Drag across a chart to zoom. In a chart, ← and → read it, + and − zoom, and 0 shows all.";

const rounded = (at) => +at.toFixed(3);

function zoomToSelection(plot) {
  const { left, width } = plot.select;
  const [from, to] = [left, left + width].map((x) => rounded(plot.posToVal(x, "x")));
  plot.setSelect({ width: 0, height: 0 }, false);
  if (width >= LEAST_DRAG) choose({ from, to });
}

// Shows `factor` times as much, around a position. The range stays within the points, and keeps a few.
function zoomBy(plot, factor, centre) {
  const [positions] = plot.data;
  const first = positions[0];
  const whole = positions.at(-1) - first;
  const [start, end] = zoom() ?? [first, first + whole];
  const width = Math.max(factor * (end - start), (2 * whole) / (positions.length - 1));
  if (width >= whole) return choose(UNZOOMED);
  const from = Math.min(Math.max((centre ?? (start + end) / 2) - width / 2, first), first + whole - width);
  return choose({ from: rounded(from), to: rounded(from + width) });
}

function moveBy(plot, halves) {
  const [start, end] = zoom() ?? [];
  if (start != null) zoomBy(plot, 1, (start + end + halves * (end - start)) / 2);
}

function zoomButtons() {
  const actions = {
    "Zoom in": (plot) => zoomBy(plot, 0.5),
    "Zoom out": (plot) => zoomBy(plot, 2),
    Earlier: (plot) => moveBy(plot, -1),
    Later: (plot) => moveBy(plot, 1),
  };
  const button = ([text, act]) => h("button.plain", { onclick: () => act([...charts.values()][0].plot) }, text);
  return [Object.entries(actions).map(button), h("p.quiet", { id: "zoom-help" }, ZOOM_HELP)];
}

function onChartKey(chart, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { plot } = chart;
  const [positions] = plot.data;
  const { min, max } = plot.scales.x;
  const pick = (at = chart.picked) => {
    chart.pick(at);
    if (at < min || at > max) zoomBy(plot, 1, at);
  };
  const start = positions.findLast((at) => at <= max) ?? positions[0];
  const step = (next) => pick(chart.picked == null ? start : next);
  const action = {
    ArrowLeft: () => step(positions.findLast((at) => at < chart.picked)),
    ArrowRight: () => step(positions.find((at) => at > chart.picked)),
    Home: () => pick(positions[0]),
    End: () => pick(positions.at(-1)),
    "+": () => zoomBy(plot, 0.5, chart.picked),
    "=": () => zoomBy(plot, 0.5, chart.picked),
    "-": () => zoomBy(plot, 2, chart.picked),
    0: () => choose(UNZOOMED),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

// uPlot follows only a mouse. A finger reads the point under it, and selects as it moves sideways.
function followTouches(plot) {
  let start = null;
  const place = (event) => Math.min(Math.max(event.clientX - plot.over.getBoundingClientRect().left, 0), plot.over.clientWidth);
  const listen = (type, act) => plot.over.addEventListener(type, (event) => event.pointerType !== "mouse" && act(event));
  listen("pointerdown", (event) => {
    start = place(event);
    plot.setCursor({ left: start, top: 0 });
  });
  listen("pointermove", (event) => {
    const left = place(event);
    plot.setCursor({ left, top: 0 });
    if (start != null) plot.setSelect({ left: Math.min(start, left), width: Math.abs(left - start), top: 0, height: plot.over.clientHeight }, false);
  });
  listen("pointerup", () => {
    start = null;
    zoomToSelection(plot);
  });
  listen("pointercancel", () => {
    start = null;
    plot.setSelect({ width: 0, height: 0 }, false);
  });
}

// The replay report. All its data is in the page.

const report = JSON.parse(byId("data").textContent);
const METHODS = {
  cc: "counts the classifier's answers",
  pcc: "averages its probabilities",
  pwk: "counts the votes of nearest neighbours",
  gacc: "corrects the count",
  gpacc: "corrects the average",
  wmm: "corrects with the whole shape of the scores",
  blend: "corrects as far as the scores and labels allow",
  audited: "corrects with a sample of true labels",
};
let chart = report.charts[0];

function movedInFile(view, rows) {
  const shifts = withoutMirrors(view, rows).filter((e) => e.kind === "shift" && e.state === "firing");
  const early = `${counted(chart.fired.change ?? 0, "early warning")} of a change.`;
  if (!shifts.length) return [view.kinds.includes("shift") ? "good" : "", "No shift alert", early];
  const [{ class: name, direction, end }] = shifts;
  return ["bad", counted(shifts.length, "shift alert"), `The first came at ${moment(view, end)}: ${named(name)} was ${direction}. ${early}`];
}

function trustInFile(view, rows) {
  const own = !chart.segment.length && view.scorecard?.methods.find((m) => m.method === view.primary);
  const labels = own ? ` Against the labels, the estimate was off by ${points(own.error).slice(1)} points on average.` : "";
  if (chart.fired.misfit && !["blend", "audited"].includes(view.primary)) {
    return ["bad", "Not throughout", `In the grey stretches, no mix of the classes explains the scores.${labels}`];
  }
  if (own && own.coverage != null && own.coverage < 0.5) {
    return ["bad", "No", `The intervals held the truth ${percent(own.coverage)} of the time.${labels}`];
  }
  const [tone, verdict, text] = trustAnswer(view, rows);
  return [tone, verdict, own && tone === "good" ? labels.trim() : text + labels];
}

function drawScorecard({ scorecard }) {
  const columns = [
    ["Method", "tight", (m) => [m.method, " ", m.method === report.primary && badge("", "in use")]],
    ["What it does", "wide", (m) => METHODS[m.method] ?? "corrects for one class at a time"],
    ["Error, points", "number", (m) => (100 * m.error).toFixed(2)],
    ["Coverage", "number", (m) => percent(m.coverage)],
    ["Windows", "number.wide", (m) => count(m.windows)],
  ];
  const sample = scorecard?.labelled < 0.99 ? ` Only ${percent(scorecard.labelled)} of the records have a label, so the errors include that sample's own.` : "";
  const about = `Error is the mean gap from the labels' shares, over the whole stream. Coverage is how often the ${100 * report.confidence}% interval held them.${sample}`;
  drawSection("scorecard", "Each method against the labels", about, columns, scorecard?.methods ?? []);
}

redraw = () => {
  const view = { ...report, chart };
  const open = (segment) => {
    chart = report.charts.find((other) => same(other.segment, segment));
    redraw();
    scrollTo(0, 0);
  };
  const rows = drawView(view, view.source, open);
  fill("subtitle", `Replay of ${counted(view.accepted, "record")} · ${counted(view.windows, "window")} of ${view.window}`);
  fill("choices", segmentChooser(view, open));
  const cycle = { "1d": "daily", "7d": "weekly" }[view.season];
  const advice = cycle && notice("", `The mix follows a ${cycle} cycle`, "Set ", h("code", {}, `season: ${view.season}`), " under alerts, so that it is not taken for a shift.");
  fill("notice", warnings(view), advice);
  fill("answers",
    card("What was the true share at the end?", shareAnswer(view, rows)),
    card("Did it move?", movedInFile(view, rows)),
    card("Could it be trusted?", trustInFile(view, rows)),
  );
  drawScorecard(view);
};

redraw();

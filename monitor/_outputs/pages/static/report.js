// The replay report. All its data is in the page.

const report = JSON.parse(byId("data").textContent);
const QUESTIONS = ["What was the true share in the last window?", "Did it move?", "Could it be trusted?"];
const METHODS = {
  cc: "counts the classifier's answers",
  pcc: "averages its probabilities",
  pwk: "counts the votes of nearest neighbours",
  gacc: "corrects the count",
  gpacc: "corrects the average: the textbook correction",
  wmm: "corrects with the whole shape of the scores",
  blend: "corrects as far as the scores and labels allow",
  audited: "corrects with a sample of true labels",
};

function drawScorecard({ scorecard, primary, advised, textbook, segment }) {
  const columns = [
    ["Method", "tight", (m) => [m.method, " ", m.method === primary && badge("in use"), m.method === advised && badge("advised")]],
    ["What it does", "whole", (m) => METHODS[m.method] ?? "corrects for one class at a time"],
    ["Error, points", "number", (m) => inPercent(m.error, m.error, 3)],
    ["Coverage", "number", (m) => percent(m.coverage)],
    ["Windows", "number", (m) => count(m.windows)],
  ];
  const sample = scorecard?.labelled < 0.99 ? ` Only ${percent(scorecard.labelled)} of the records have a label, so the errors include that sample's own.` : "";
  const about = `Error is the mean gap from the labels' shares. Coverage is how often the ${100 * report.confidence}% interval held them.${sample}`;
  const every = (!segment.length && scorecard?.methods) || [];
  const usual = every.filter((m) => [primary, advised, "cc", textbook].includes(m.method));
  fill("scorecard", every.length > 0 && [
    h("h2", {}, "The methods against the labels"),
    h("p.quiet", {}, about),
    table(columns, isExpanded("scorecard") ? every : usual),
    usual.length < every.length && h("p.more", {}, expander("scorecard", every.length)),
  ]);
}

// What the periods view asks of its page.
const periodsSource = {
  hasCsv: (kind) => report.tables[kind] != null,
  csv: async (view, kind) => report.tables[kind],
  revisions: () => null,
};

function redraw() {
  const wanted = chosen().getAll("segment");
  const shown = report.views.find((other) => same(other.segment, wanted));
  const view = { ...report, ...(shown ?? report.views[0]) };
  const cycle = { "1d": "daily", "7d": "weekly" }[view.cycle];
  drawView(view, view.source, QUESTIONS);
  drawScorecard(view);
  fill("subtitle", `Replay of ${counted(view.accepted, "record")}`, view.window && ` · ${counted(view.windows, "window")} of ${view.window}`);
  fill("choices", segmentChooser(view));
  fill("notice", [
    !shown && { tone: "warn", title: `This report has no segment ${named(segmentName(wanted))}`, text: "It shows the whole stream." },
    !view.segment.length && view.advice,
    ...view.notices,
    cycle && { tone: "plain", title: `The mix follows a ${cycle} cycle`, text: `Set \`season: ${view.cycle}\` under alerts, so that it is not taken for a shift.` },
  ].filter(Boolean).map(notice));
}

addEventListener("hashchange", redraw);
onThemeChange(redraw);
redraw();

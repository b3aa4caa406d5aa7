// The three questions, answered in words.

const UNCORRECTED = ["cc", "pcc", "pwk"];
// A label-free estimate is doubted when the audit labels put it this far beyond its interval.
const AUDIT_GAP = 0.05;

const firing = (view) => view.alerts.filter((alert) => same(Object.values(alert.segment), view.chart.segment));
const doubted = (view) => !["blend", "audited"].includes(view.primary) && view.chart.evidence === "drifted";

// Each class in the latest window: the rarer of two first, or else shifted ones and then the commonest.
function standings(view) {
  const { series } = view.chart;
  const alerts = firing(view);
  const rows = view.classes.map((name, c) => {
    const row = { name, c, alerts: alerts.filter((alert) => alert.class === name) };
    for (const curve of ["share", "lower", "upper", "naive", "baseline", "audited"]) row[curve] = last(series[curve]?.[c]);
    row.move = row.share == null || row.baseline == null ? null : row.share - row.baseline;
    row.shifted = row.alerts.some((alert) => alert.kind === "shift");
    return row;
  });
  const usual = (row) => row.baseline ?? row.share ?? 0;
  if (rows.length === 2) return rows.sort((a, b) => usual(a) - usual(b) || b.c - a.c);
  return rows.sort((a, b) => b.shifted - a.shifted || (a.shifted ? Math.abs(b.move) - Math.abs(a.move) : usual(b) - usual(a)));
}

const card = (question, [tone, verdict, text]) =>
  h(`div.panel.${tone}`, {}, h("h2", {}, question), h("p.verdict", {}, verdict), h("p.quiet", {}, text));

function shareAnswer(view, [row]) {
  if (view.status !== "ok" || row.share == null) return ["", "No estimate", "There is no current window with enough records."];
  const range = row.lower == null ? "" : `Between ${percent(row.lower)} and ${percent(row.upper)}, with ${100 * view.confidence}% confidence. `;
  const naive = row.naive == null ? "" : `Counting the classifier's answers gives ${percent(row.naive)}.`;
  const share = `${percent(row.share)} ${named(row.name)}`;
  return doubted(view) ? ["warn", `Perhaps ${share}`, `The scores have changed, so this may be far off. ${naive}`] : ["", share, range + naive];
}

function movedAnswer(view, rows) {
  if (doubted(view)) return ["warn", "Hard to say", "Until the scores fit again, a move of the estimate may be their doing."];
  const shifted = rows.filter((row) => row.shifted);
  if (shifted.length) {
    const [row] = shifted;
    const { direction } = row.alerts.find((alert) => alert.kind === "shift");
    const more = rows.length > 2 && shifted.length > 1 ? ` ${shifted.length} classes have moved in all.` : "";
    const text = `From ${percent(row.baseline)} to ${percent(row.share)}, which is more than the tolerance of ${view.tolerances[row.c]}.`;
    return ["bad", `Yes, ${named(row.name)} is ${direction}`, text + more];
  }
  const segments = view.chart.segment.length ? [] : view.segments.filter((s) => s.alerts.includes("shift"));
  if (segments.length) return ["bad", `Yes, in ${counted(segments.length, "segment")}`, "The stream as a whole has no shift alert. The segments are listed below."];
  if (!view.kinds.includes("shift")) return ["", "Not watched", "This stream's shift alerts are turned off."];
  if (view.status !== "ok" || rows[0].share == null) return ["", "Unknown", "That needs a current estimate."];
  const change = firing(view).find((alert) => alert.kind === "change");
  if (change) return ["warn", "Not by enough, for now", `Early warning: ${named(change.class)} has just moved ${change.direction} by about ${points(Math.abs(change.size)).slice(1)} points.`];
  if (rows[0].baseline == null) return ["", "Too early to say", "The usual mix is still being learnt from the stream."];
  return ["good", "No", "No class is, with confidence, further from its baseline than the tolerance."];
}

function trustAnswer(view, rows) {
  if (view.status !== "ok" || rows[0].share == null) return ["", "Unknown", "That needs a current estimate."];
  const { evidence } = view.chart;
  if (view.audit_biased) return ["warn", "With care", "The audit labels do not look like a random sample, so what is drawn from them may be biased."];
  if (evidence === "labels") return ["good", "Yes", "It rests on recent true labels, so it holds under any drift."];
  if (doubted(view)) return ["bad", "No", "No mix of the classes explains the scores, and this method assumes that one does."];
  if (evidence === "drifted") return ["warn", "Within its interval", "The scores have drifted from the reference, so the interval is wider. True labels would narrow it."];
  const gap = (row) => (row.audited == null ? 0 : Math.max(row.audited - (row.upper ?? row.share), (row.lower ?? row.share) - row.audited));
  const off = rows.find((row) => gap(row) > AUDIT_GAP);
  if (off) return ["warn", "With care", `The audit labels put ${named(off.name)} at ${percent(off.audited)}, far from this estimate.`];
  if (UNCORRECTED.includes(view.primary)) return ["warn", "With care", "This is a plain count. It is not corrected for the classifier's mistakes."];
  if (evidence === "unchecked") return ["", "Not tested", "The test needs the classifier's probabilities, and these records have none."];
  return ["good", "No drift seen", "The scores look like a mix of the known classes. Some drift shows only in true labels."];
}

// Draws a share with its qualifiers, which monitor/_outputs/qualifiers.py has worked out.

// These say only how far along a figure is. Any other is a reason for doubt.
const STAGES = ["open", "not_final"];
const isDoubt = (qualifier) => !STAGES.includes(qualifier.name);

// Those that the figure `beside` it has too are left to that one.
function marks({ qualifiers }, beside) {
  const own = qualifiers.filter(({ name }) => !beside?.qualifiers.some((other) => other.name === name));
  return own.map((qualifier) => [h(`span.badge.${isDoubt(qualifier) ? "warn" : ""}`, { title: qualifier.text }, qualifier.label), " "]);
}

const estimate = (share, interval, suffix = "") =>
  [h("b", {}, percent(share)), suffix, " ", interval?.[0] != null && h("span.interval", {}, interval.map(percent).join(" to "))];

// Where skipped records matter, the bounds are those that hold whatever they are.
const boundsOf = (shown) => shown.range ?? shown.interval;

// A figure in a table's cell.
function figure(shown, { suffix, beside } = {}) {
  if (!shown) return "–";
  const badges = marks(shown, beside);
  const value = shown.share == null ? "–" : estimate(shown.share, boundsOf(shown), suffix);
  return [value, " ", badges.length > 0 && h("span.figure-marks", {}, badges)];
}

// The same as plain text.
function figureText(shown) {
  const bounds = boundsOf(shown)?.map(percent).join(" to ");
  return [percent(shown.share), bounds, ...shown.qualifiers.map(({ label }) => label)].filter(Boolean).join(", ");
}

const between = (pair) => (pair ? pair.map((share) => percent(share && Math.max(share, 0))).join(" → ") : "–");

// A name may go on to the next line after an underscore.
const breakable = (text) => text.split(/(?<=[^_]_)(?=[^_])/).flatMap((part, i) => (i ? [h("wbr", {}), part] : part));

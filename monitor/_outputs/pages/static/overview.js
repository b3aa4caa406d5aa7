// The front page: every stream, worst first.

const FIRST_ALERTS = 4;

function sparkline({ trend, baseline }) {
  const known = [...trend, baseline].filter((share) => share != null);
  const middle = (Math.min(...known) + Math.max(...known)) / 2;
  // A steady stream's noise must not fill the height.
  const reach = Math.max(Math.max(...known) - middle, Math.min(middle, 1 - middle) / 2, 1e-9);
  const y = (share) => (14 - (12 * (share - middle)) / reach).toFixed(1);
  const moves = trend.map((share, i) => (share == null ? "" : `${trend[i - 1] == null ? "M" : "L"}${((100 * i) / (trend.length - 1)).toFixed(1)} ${y(share)}`));
  return trend.length > 1 && svg("svg", { viewBox: "0 0 100 28", class: "trend", role: "img", "aria-label": "recent trend" },
    svg("path", { class: "baseline", d: baseline == null ? "" : `M0 ${y(baseline)}H100` }),
    svg("path", { d: moves.join("") }),
  );
}

function firingList({ name, alerts }) {
  const isLong = alerts.length > FIRST_ALERTS + 1;
  const shown = isLong && !isExpanded(name) ? alerts.slice(0, FIRST_ALERTS) : alerts;
  const item = (a) => h("li", {}, badge(a.kind, a.class, a.direction),
    a.segment.length > 0 && ["in ", link(streamLink(name, a.segment), segmentName(a.segment)), " "],
    h("span.quiet", {}, `since ${a.since}`),
  );
  return h("ul.firing", {}, shown.map(item), isLong && h("li", {}, expander(name, alerts.length)));
}

// Trouble with the flow of records shows even beside a worse finding.
const flowList = ({ notices }) => h("ul.firing", {}, notices.map((found) => h("li", {}, pill(found))));

function drawOverview({ overview }) {
  const share = (s) => figure(s.figure, { suffix: s.class === "__any__" ? " with any label" : ` ${s.class}` });
  const columns = [
    ["Stream", "", (s) => h("b", {}, link(streamLink(s.name), s.name))],
    ["True share", "", share],
    ["Trend", "", sparkline],
    ["Rests on", "quiet", (s) => s.figure?.rests_on ?? ""],
    ["Age", "tight.quiet", (s) => (s.age && !s.figure?.qualifiers.some(({ name }) => name === "old") ? `${s.age} old` : "")],
    ["State", "", (s) => [pill(s.state), flowList(s), firingList(s)]],
  ];
  const sums = Object.entries({ bad: "in trouble", warn: "with a warning", unknown: "not known to be fine", good: "fine" })
    .map(([tone, words]) => [overview.filter((s) => s.state.tone === tone).length, words]);
  drawTitle(counted(overview.length, "stream"));
  fill("subtitle", sums.filter(([n]) => n).map((sum) => sum.join(" ")).join(" · "));
  fill("overview", table(columns, overview, "prose"));
  scrollIfNew();
}

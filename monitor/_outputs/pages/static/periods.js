// The periods view. It opens on the last whole week. Each page gives it a `periodsSource`.

const LISTED_PERIODS = 8;

// The class of the periods and of the versions table.
const shownClass = (view) => (view.classes.includes(chosen().get("of")) ? chosen().get("of") : view.classes[view.order[0]]);
const classChooser = (view) => chooser("Class", view.classes.map((name) => [name, name]), shownClass(view), (name) => choose({ of: name }));

const periodName = (kind, p) => ({ day: p.start, week: `${p.start} to ${p.last}`, month: p.start.slice(0, 7) })[kind];
const choosePeriod = (kind, p) => p && choose({ period: kind, start: p.start });
const block = (name, heading, ...content) => h(`div.block.${name}`, {}, h("h3", {}, heading), content);

function periodHeadline(view, kind, p, name) {
  const own = p.classes[name];
  const shown = own?.figure;
  const amount = view.calendar.weight_by ? `, by ${view.calendar.weight_by}` : "";
  const what = name === "__any__" ? "with any label" : named(name);
  const hasShare = shown?.share != null;
  const isRough = shown?.evidence === "uncorrected" || shown?.range;
  const verdict = hasShare ? `${isRough ? "Perhaps " : ""}${percent(shown.share)} ${what}${amount}` : "Too few records for a figure";
  const revised = p.revision > 0 && `It has been revised ${p.revision === 1 ? "once" : `${count(p.revision)} times`}.`;
  const stage = shown?.qualifiers.find((qualifier) => !isDoubt(qualifier))?.text;
  const facts = [hasShare && `It rests on ${shown.rests_on}: ${shown.counts}.`, p.final ? "It is final." : stage, revised, `Days are in ${p.timezone}.`];
  const uncompared = p.follows ? `It cannot be compared with the ${kind} before.` : `There is no ${kind} before it to compare with.`;
  return h("div.headline", {},
    h("h3", {}, `The ${kind} ${kind === "week" ? "from" : "of"} ${periodName(kind, p)} `, p.final && badge("final"), shown && marks(shown)),
    h("p.verdict", {}, breakable(verdict)),
    shown?.interval && h("p", {}, `Between ${shown.interval.map(percent).join(" and ")}, with ${100 * p.confidence}% confidence.`),
    shown?.qualifiers.filter(isDoubt).map(({ text }) => h("p", {}, text)),
    hasShare && h("p.change", {}, own.change ?? uncompared),
    h("p.quiet", {}, facts.filter(Boolean).join(" ")),
    own?.notes?.map((note) => h("p.quiet", {}, withCode(note))),
  );
}

// Each period's estimate and bounds. The arrow keys go from one period to the next.
function periodChart(kind, rows, current, name) {
  const figureOf = (p) => p.classes[name]?.figure;
  const known = rows.filter((p) => figureOf(p)?.share != null);
  const ends = known.flatMap((p) => [figureOf(p).share, ...(boundsOf(figureOf(p)) ?? [])]);
  const top = Math.min(1.1 * Math.max(...ends, 1e-4), 1);
  const y = (share) => 150 - (140 * share) / top;
  const x = (p) => `${(100 * (rows.indexOf(p) + 0.5)) / rows.length}%`;
  const grid = [0, top / 2, top].flatMap((share) => [
    svg("line", { class: "grid", x1: 0, x2: "100%", y1: y(share), y2: y(share) }),
    svg("text", { x: -6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
  ]);
  const drawn = known.map((p) => {
    const shown = figureOf(p);
    const [lower, upper] = boundsOf(shown) ?? [shown.share, shown.share];
    const styles = { mark: true, current: p === current, rough: p.open || shown.evidence !== "labels", doubtful: shown.qualifiers.some(isDoubt) };
    const point = svg("g", { class: Object.keys(styles).filter((style) => styles[style]).join(" "), "data-start": p.start },
      svg("title", {}, `${periodName(kind, p)}: ${figureText(shown)}`),
      svg("line", { class: "target", x1: x(p), x2: x(p), y1: 0, y2: 150 }),
      svg("line", { class: "span", x1: x(p), x2: x(p), y1: y(lower), y2: y(upper) }),
      svg("circle", { cx: x(p), cy: y(shown.share), r: rows.length > 60 ? 2 : 4 }),
    );
    point.onclick = () => choosePeriod(kind, p);
    return point;
  });
  const dates = [[rows[0], 0, "start"], [rows.at(-1), "100%", "end"]].map(([p, at, anchor]) => svg("text", { x: at, y: 170, "text-anchor": anchor }, p.start));
  const doubts = new Set(known.flatMap((p) => figureOf(p).qualifiers.filter(isDoubt).map(({ label }) => label)));
  const onkeydown = (event) => choosePeriod(kind, rows[rows.indexOf(current) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]]);
  const label = `The share of ${name} in each ${kind}, with its interval. The left and right arrows choose another.`;
  return known.length > 1 && h("figure.periods", { tabIndex: 0, "data-name": "chart", onkeydown },
    svg("svg", { role: "img", "aria-label": label }, ...grid, ...drawn, ...dates),
    h("p.quiet", {}, "Hollow marks are open, or do not rest on labels alone.", doubts.size > 0 && ` Amber, dashed marks have a caveat: ${[...doubts].join("; ")}.`),
  );
}

// Where the change came from, by some segment fields. Only all of them together name a view.
function periodParts(view, whole, { fields, cause, adjusted, rows }) {
  const name = (s) => (same(fields, view.segment_by) ? segmentLink(s.segment) : breakable(segmentName(s.segment)));
  const share = (side) => (s) => figure(s.figures?.[side], { beside: whole[side] });
  const columns = [
    [segmentName(fields), "", (s) => (s.others ? `${count(s.others)} others` : [name(s), " ", s.changed && badge(s.changed)])],
    ["Share before", "number", share(0)],
    ["Share now", "number", share(1)],
    ["Traffic", "number", (s) => between(s.traffic)],
    ...(adjusted ? [["Adjusted share", "number", (s) => between(s.adjusted)]] : []),
    ["Own share adds", "number", (s) => points(s.own)],
    ["Traffic adds", "number", (s) => points(s.mix)],
  ];
  return block("parts", `Where the change came from, by ${fields.join(" and ")}, in points`, h("p", {}, cause), table(columns, rows), adjusted && h("p.quiet", {}, adjusted));
}

function periodQuality(view, own, name) {
  const ratio = (triple) => (triple ? estimate(triple[0], triple.slice(1)) : "–");
  const columns = [
    ["Precision", "", (q) => ratio(q.precision)],
    ["Recall", "", (q) => ratio(q.recall)],
    [`Missed ${view.calendar.weight_by ?? "records"}`, "", (q) => [h("b", {}, count(q.missed[0])), " ", h("span.interval", {}, q.missed.slice(1).map(count).join(" to "))]],
  ];
  if (own?.figure.range) return h("p.quiet", {}, "Too many records were skipped to say how good the classifier is.");
  const reach = own?.figure.evidence === "partly_labelled" && h("p.quiet", {}, "This is of the part that labels reach.");
  return own?.quality && block("quality", `The classifier on ${named(name)}`, reach, table(columns, [own.quality]));
}

function periodRevisions(view, kind, p, name) {
  const rows = p.revision > 0 && periodsSource.revisions(view, kind, p);
  const columns = [
    ["Revision", "", (r) => (r.revision ? count(r.revision) : "0, as it closed")],
    [`Share of ${named(name)}`, "number", (r) => figure(r.classes[name])],
    ["Rests on", "", (r) => restsOn(r.classes[name])],
  ];
  return rows?.length > 0 && block("revisions", rows.length > p.revision ? "Its revisions" : "Its latest revisions, and its first", table(columns, rows));
}

const restsOn = (shown) => (shown ? [shown.rests_on, " ", h("span.quiet", {}, `(${shown.counts})`)] : "–");

function periodPublishing(view, kind, p) {
  const command = view.publish?.[kind][p.start];
  const makesFinal = p.final ? "" : `makes this ${kind} final now, so that later labels and records no longer change it. It `;
  return command && block("publish", "Publish it",
    h("p.quiet", {}, `On the monitor's machine, this ${makesFinal}writes a folder for an auditor, with the whole stream and every segment.`),
    h("pre", {}, command),
  );
}

function periodList(kind, rows, current, name) {
  const own = (p) => p.classes[name];
  const periodLink = (p) => link(linkTo({ period: kind, start: p.start }), periodName(kind, p), { "data-name": p.start, "aria-current": p === current || null });
  const columns = [
    [kind[0].toUpperCase() + kind.slice(1), "tight", (p) => [periodLink(p), " ", p.final && badge("final")]],
    [`Share of ${named(name)}`, "number", (p) => figure(own(p)?.figure)],
    ["Change, points", "number", (p) => [points(own(p)?.difference), " ", own(p)?.changed && badge(own(p).changed)]],
    ["Rests on", "name", (p) => restsOn(own(p)?.figure)],
    ["Revision", "number", (p) => count(p.revision)],
  ];
  const isLong = rows.length > LISTED_PERIODS + 2;
  const shown = rows.toReversed().slice(0, isLong && !isExpanded("periods") ? LISTED_PERIODS : undefined);
  return block("list", `Each ${kind}`, table(columns, shown), isLong && h("p.more", {}, expander("periods", rows.length)));
}

// Why the last download failed.
let csvProblem = null;

function csvButton(view, kind) {
  if (!periodsSource.hasCsv(kind)) return h("p.quiet", {}, withCode("The CSV is too long for a report; `replay --output csv` writes it."));
  const download = async () => {
    try {
      const href = URL.createObjectURL(new Blob([await periodsSource.csv(view, kind)], { type: "text/csv" }));
      h("a", { href, download: `${view.name}-${kind}s.csv` }).click();
      URL.revokeObjectURL(href);
      csvProblem = null;
    } catch (error) {
      csvProblem = `The CSV could not be fetched: ${error.message}`;
    }
    redraw();
  };
  return h("button.plain", { onclick: download, title: `Every ${kind}, segment, method and class` }, "Download CSV");
}

function drawPeriods(view) {
  if (!view.calendar?.kind) return fill("periods");
  const kinds = Object.keys(view.calendar.kinds);
  const kind = kinds.find((other) => other === chosen().get("period")) ?? view.calendar.kind;
  const rows = view.calendar.kinds[kind];
  const wanted = chosen().get("start");
  const starting = (start) => rows.find((p) => p.start === start);
  const current = starting(wanted) ?? starting(view.calendar.starts[kind]);
  const name = shownClass(view);
  const own = current.classes[name];
  const whole = [rows[rows.indexOf(current) - 1]?.classes[name]?.figure, own?.figure];
  const kindChooser = chooser("Period", kinds.map((other) => [other, other]), kind, (other) => choose({ period: other, start: null }));
  return fill("periods",
    h("div.heading", {}, h("h2", {}, "Periods"), h("div.choices", {}, kindChooser, classChooser(view), csvButton(view, kind))),
    csvProblem && h("p", { role: "alert" }, csvProblem),
    wanted && wanted !== current.start && h("p.quiet", {}, `The ${kind} from ${wanted} is not among those on this page.`),
    h("div.columns", {}, periodHeadline(view, kind, current, name), periodChart(kind, rows, current, name)),
    h("div", {},
      own?.splits?.map((split) => periodParts(view, whole, split)),
      periodQuality(view, own, name),
      periodRevisions(view, kind, current, name),
      periodPublishing(view, kind, current),
    ),
    periodList(kind, rows, current, name),
  );
}

// The headline of a period that was chosen further down must be seen.
addEventListener("hashchange", (event) => {
  if (isNewChoice(event, "start")) requestAnimationFrame(() => document.querySelector(".headline")?.scrollIntoView({ block: "nearest" }));
});

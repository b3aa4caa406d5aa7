// The periods view. It opens on the last whole week.

const LISTED_PERIODS = 8;

// The class of the periods and of the versions table.
const shownClass = (view) => (view.classes.includes(chosen().get("of")) ? chosen().get("of") : view.classes[view.order[0]]);
const classChooser = (view) => chooser("Class", view.classes.map((name) => [name, name]), shownClass(view), (name) => choose({ of: name }));

const periodName = (kind, p) => ({ day: p.start, week: `${p.start} to ${p.last}`, month: p.start.slice(0, 7) })[kind];
const periodLink = (kind, p) => linkTo({ period: kind, start: p.start });

function periodMarks(p, own) {
  return [
    p.open ? badge("open") : badge(p.final ? "final" : "not final"),
    p.is_partial && badge("partial"),
    own?.range && badge("many skipped"),
    p.labels_biased && badge("labels look biased"),
    p.rejections_matter && badge("many rejected"),
  ];
}

function periodHeadline(view, kind, p, name) {
  const own = p.classes[name];
  const amount = view.calendar.weight_by ? `, by ${view.calendar.weight_by}` : "";
  const state = p.open ? "It has not ended" : p.final ? "It is final" : "It is not final, since labels or records may still come";
  const revised = p.revision ? `, and has been revised ${p.revision === 1 ? "once" : `${count(p.revision)} times`}` : "";
  const skipped = p.skipped ? `, with ${count(p.skipped)} skipped` : "";
  return h("div.headline", {},
    h("h3", {}, `The ${kind} ${kind === "week" ? "from" : "of"} ${periodName(kind, p)} `, periodMarks(p, own)),
    h("p.verdict", {}, own ? `${percent(own.share)} ${name === "__any__" ? "with any label" : named(name)}${amount}` : "Too few records for a figure"),
    own?.interval && h("p", {}, `Between ${own.interval.map(percent).join(" and ")}, with ${100 * view.confidence}% confidence.`),
    own?.range && h("p", {}, own.range[1] > own.interval?.[1] ? `With the skipped records it may be anywhere from ${own.range.map(percent).join(" to ")}.` : "That allows for the many records that have no answer."),
    own && h("p.change", {}, own.change ?? `There is no ${kind} before it to compare with.`),
    h("p.quiet", {}, `It rests on ${EVIDENCE[p.evidence]}: ${counted(p.labels, "label")} for ${counted(p.records, "record")}${skipped}. ${state}${revised}. Days are in ${p.timezone}.`),
    p.is_partial && h("p.quiet", {}, `The stream has records for only a part of this ${kind}.`),
    p.notes.length > 0 && h("p.quiet", {}, withCode(`About the change: ${p.notes.join(" ")}`)),
  );
}

// Each period's estimate and interval. A hollow mark is a figure that is not whole or not from labels.
function periodChart(kind, rows, current, name) {
  const known = rows.filter((p) => p.classes[name]);
  const ends = known.flatMap((p) => [p.classes[name].share, ...(p.classes[name].interval ?? [])]);
  const top = Math.min(1.1 * Math.max(...ends, 1e-4), 1);
  const y = (share) => 150 - (140 * share) / top;
  const x = (p) => `${(100 * (rows.indexOf(p) + 0.5)) / rows.length}%`;
  const grid = [0, top / 2, top].flatMap((share) => [
    svg("line", { class: "grid", x1: 0, x2: "100%", y1: y(share), y2: y(share) }),
    svg("text", { x: -6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
  ]);
  const marks = known.map((p) => {
    const { share, interval } = p.classes[name];
    const isRough = p.open || p.is_partial || p.evidence !== "labels";
    const mark = svg("g", { class: `mark${p === current ? " current" : ""}${isRough ? " rough" : ""}`, "data-start": p.start },
      svg("title", {}, `${periodName(kind, p)}: ${percent(share)}`),
      svg("line", { class: "target", x1: x(p), x2: x(p), y1: 0, y2: 150 }),
      svg("line", { x1: x(p), x2: x(p), y1: y(interval?.[0] ?? share), y2: y(interval?.[1] ?? share) }),
      svg("circle", { cx: x(p), cy: y(share), r: rows.length > 60 ? 2 : 4 }),
    );
    mark.addEventListener("click", () => choose({ period: kind, start: p.start }));
    return mark;
  });
  const dates = [[rows[0], 0, "start"], [rows.at(-1), "100%", "end"]].map(([p, at, anchor]) => svg("text", { x: at, y: 170, "text-anchor": anchor }, p.start));
  const label = `The share of ${name} in each ${kind}, with its interval`;
  return known.length > 1 && h("figure.periods", {},
    svg("svg", { role: "img", "aria-label": label }, ...grid, ...marks, ...dates),
    h("p.quiet", {}, "Hollow marks are open or partial, or do not rest on labels alone."),
  );
}

function periodParts(own) {
  const between = (pair) => (pair ? pair.map((share) => percent(share && Math.max(share, 0))).join(" → ") : "");
  const columns = [
    ["Segment", "", (s) => (s.others ? `${count(s.others)} others` : [segmentLink(s.segment), " ", s.changed && badge(s.changed)])],
    ["Traffic", "number.wide", (s) => between(s.traffic)],
    ["Share", "number", (s) => between(s.shares)],
    ["Own share adds", "number", (s) => points(s.own)],
    ["Mix adds", "number", (s) => points(s.mix)],
  ];
  return own?.parts && h("div.parts", {}, h("h3", {}, "Where the change came from, in points"), h("p", {}, own.cause), table(columns, own.parts));
}

function periodQuality(view, p, name) {
  const quality = p.classes[name]?.quality;
  const ratio = (triple) => (triple ? estimate(triple[0], triple.slice(1)) : "–");
  const amount = view.calendar.weight_by;
  const columns = [
    ["Precision", "number", (q) => ratio(q.precision)],
    ["Recall", "number", (q) => ratio(q.recall)],
    [`Missed ${amount ?? "records"}`, "number", (q) => [h("b", {}, count(q.missed[0])), " ", h("span.interval", {}, q.missed.slice(1).map(count).join(" to "))]],
  ];
  const reach = p.evidence === "partly_labelled" && h("p.quiet", {}, "This is of the part that labels reach.");
  if (p.classes[name]?.range) return h("p.quiet", {}, "Too many records were skipped to say how good the classifier is.");
  return quality && h("div.quality", {}, h("h3", {}, `The classifier on ${named(name)}`), reach, table(columns, [quality]));
}

function periodList(kind, rows, current, name) {
  const columns = [
    [kind[0].toUpperCase() + kind.slice(1), "", (p) => [p === current ? h("b", {}, periodName(kind, p)) : link(periodLink(kind, p), periodName(kind, p)), " ", ...periodMarks(p, p.classes[name])]],
    [`Share of ${named(name)}`, "number", (p) => estimate(p.classes[name]?.share, p.classes[name]?.interval)],
    ["Change, points", "number.wide", (p) => [points(p.classes[name]?.difference?.[0]), " ", p.classes[name]?.changed && badge(p.classes[name].changed)]],
    ["Rests on", "name", (p) => EVIDENCE[p.evidence]],
    ["Labels", "number.wide", (p) => count(p.labels)],
  ];
  const all = isExpanded("periods") || rows.length <= LISTED_PERIODS + 2;
  const shown = rows.toReversed().slice(0, all ? undefined : LISTED_PERIODS);
  return [table(columns, shown), !all && h("p.more", {}, expander("periods", `Show all ${count(rows.length)}`))];
}

function periodsCsv(view, kind, rows) {
  const triples = ["difference", "precision", "recall", "missed"];
  const plain = ["start", "last", "timezone", "open", "final", "revision", "is_partial", "evidence", "records", "labels", "skipped"];
  const header = ["segment", "period", ...plain, "weight_by", "class", "estimate", "lower", "upper", "range_lower", "range_upper", ...triples.flatMap((key) => [key, `${key}_lower`, `${key}_upper`])];
  const lines = rows.flatMap((p) => Object.entries(p.classes).map(([name, own]) => [
    segmentName(view.segment), kind, ...plain.map((key) => p[key]), view.calendar.weight_by, name, own.share,
    ...(own.interval ?? [null, null]), ...(own.range ?? [null, null]),
    ...triples.flatMap((key) => own[key] ?? own.quality?.[key] ?? [null, null, null]),
  ]));
  // Text that a spreadsheet would run as a formula gets an apostrophe before it.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^[-=+@\t\r]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const text = [header, ...lines].map((line) => `${line.map(cell).join(",")}\n`).join("");
  return h("a", { download: `${view.name}-${kind}s.csv`, href: `data:text/csv;charset=utf-8,${encodeURIComponent(text)}` }, "Download CSV");
}

function drawPeriods(view) {
  const kinds = Object.keys(view.calendar?.kinds ?? {}).filter((kind) => view.calendar.kinds[kind].length);
  const hasClosed = (kind) => view.calendar.kinds[kind].some((p) => !p.open);
  const usual = ["week", "day", "month"].filter((kind) => kinds.includes(kind));
  const kind = kinds.find((other) => other === chosen().get("period")) ?? usual.find(hasClosed) ?? usual[0];
  if (!kind) return fill("periods");
  const rows = view.calendar.kinds[kind];
  const wanted = chosen().get("start");
  const current = rows.find((p) => p.start === wanted) ?? rows.findLast((p) => !p.open) ?? rows.at(-1);
  const name = shownClass(view);
  const kindChooser = chooser("Period", kinds.map((other) => [other, other]), kind, (other) => choose({ period: other, start: null }));
  fill("periods",
    h("div.heading", {}, h("h2", {}, "Periods", periodsCsv(view, kind, rows)), h("div.choices", {}, kindChooser, classChooser(view))),
    wanted && wanted !== current.start && h("p.quiet", {}, `The ${kind} from ${wanted} is not among those on this page.`),
    h("div.columns", {}, periodHeadline(view, kind, current, name), periodChart(kind, rows, current, name)),
    h("div.columns", {}, periodParts(current.classes[name]), periodQuality(view, current, name)),
    periodList(kind, rows, current, name),
  );
}

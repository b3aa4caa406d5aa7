// The cards and tables of one stream or segment, and the order in which they are drawn.

const MOST_CHARTS = 5;
const FIRST_ROWS = 8;

const card = (question, { tone, title, text, paragraphs = [text], runbook, figure: shown }) =>
  h(`div.panel.${tone}`, {},
    h("h2", {}, question),
    h("p.verdict", {}, breakable(title)),
    shown?.qualifiers.length > 0 && h("p.marks", {}, marks(shown)),
    paragraphs.map((words, i) => h("p.quiet", {}, withCode(words), i === paragraphs.length - 1 && runbookLink(runbook))),
  );

function drawSection(id, heading, about, columns, rows, style) {
  const isLong = rows.length > FIRST_ROWS + 2;
  fill(id, rows.length ? [
    h("h2", {}, heading),
    about && h("p.quiet", {}, withCode(about)),
    table(columns, isLong && !isExpanded(id) ? rows.slice(0, FIRST_ROWS) : rows, style),
    isLong && h("p.more", {}, expander(id, rows.length)),
  ] : []);
}

const segmentLink = (segment) => link(linkTo({ segment }), breakable(segmentName(segment)), { "data-name": JSON.stringify(segment) });

function drawSteps({ steps = [] }) {
  const step = ({ kind, advice, command, effect }) => [
    h("p", {}, badge(kind), advice),
    h("pre", {}, command),
    h("p.quiet", {}, withCode(effect), runbookLink(`prevalence${kind}`)),
  ];
  fill("steps", steps.length > 0 && [h("h2", {}, "What to do next"), ...steps.map(step)]);
}

function drawIncidents(view) {
  const columns = [
    ["Kind", "tight", (i) => badge(i.kind)],
    ["How it ended", "tight", (i) => i.ending],
    ["What happened", "", (i) => withCode(i.text)],
  ];
  drawSection("incidents", "Incidents that have ended", null, columns, view.incidents, "prose");
}

function drawAlerts(view) {
  const columns = [
    ["Alert", "tight", (a) => badge(a.kind, a.class, a.direction)],
    ...(view.segment_by.length ? [["Where", "", (a) => (a.segment.length ? segmentLink(a.segment) : "whole stream")]] : []),
    ["Start", "", (a) => `since ${a.since}`],
  ];
  drawSection("alerts", view.source ? "Firing at the end" : "Firing", null, columns, view.alerts, "prose");
}

function drawClasses(view) {
  const rows = view.shares;
  const name = (row) => [
    rows.length > MOST_CHARTS ? link(linkTo({ class: row.name }), breakable(row.name), { "data-name": row.name }) : breakable(row.name),
    ...row.alerts.flatMap(([kind, direction]) => [" ", badge(kind, "", direction)]),
  ];
  const optional = (key, heading) => (rows.some((row) => row[key] != null) ? [[heading, "number", (row) => percent(row[key])]] : []);
  const columns = [
    ["Class", "", name],
    ["True share", "number", (row) => figure(row.figure)],
    ...(view.is_multi_label ? [["Rests on", "", (row) => row.figure.rests_on]] : []),
    ...optional("naive", "Naive count"),
    ...optional("textbook", textbookName(view, "Textbook correction")),
    ...optional("advised", `By ${view.advised}, as advised`),
    ...(view.evidence === "labels" ? [] : optional("audited", "From audit labels")),
    [baselineName(view, "Baseline"), "number", (row) => percent(row.baseline)],
    ["Move, points", "number", (row) => points(row.baseline == null ? null : row.share - row.baseline)],
  ];
  const rests = view.is_multi_label ? "A record may have several labels, so the shares need not add up; __any__ is the records that have some." : `It rests on ${rows[0]?.figure.rests_on}.`;
  const about = view.primary && `${counted(view.latest.records, "record")} up to ${view.latest.end}, by the method ${view.primary}. ${rests}`;
  drawSection("classes", "The last window", about, columns, view.window ? rows : []);
}

function drawSegments(view) {
  const whole = view.shares[0]?.figure;
  const share = (s) => (!s.figure || s.stopped ? "stopped sending" : s.figure.share == null ? "too few records" : figure(s.figure, { beside: whole }));
  const badges = (s) => s.alerts.flatMap(([kind, name, direction]) => [" ", badge(kind, name, direction)]);
  const others = ["Alerts on other classes", "", (s) => breakable(s.other_classes.join(", ") || "–")];
  const columns = [
    [segmentName(view.segment_by), "", (s) => [segmentLink(s.segment), ...badges(s)]],
    ["True share", "number", share],
    ["Baseline", "number", (s) => percent(s.baseline)],
    ["Traffic, usual → now", "number", (s) => between(s.traffic)],
    ["Own share adds", "number", (s) => points(s.own)],
    ["Traffic adds", "number", (s) => points(s.mix)],
    ...(view.segments.some((s) => s.other_classes.length) ? [others] : []),
  ];
  const about = [
    view.move?.text,
    view.source && "Figures are of the last window; badges are of the whole file.",
    view.segments.some((s) => s.pooled) && "Without a reference of its own, a segment whose scores differ from the rest can be far off.",
    view.calm_left_out && `Left out: ${counted(view.calm_left_out, "segment")} without an alert.`,
  ];
  const heading = `Segments, and what each adds to the move of ${named(view.classes[view.order[0]])}`;
  drawSection("segments", heading, about.filter(Boolean).join(" "), columns, view.window && !view.segment.length ? view.segments : []);
}

function drawVersions(view) {
  const c = view.classes.indexOf(shownClass(view));
  const columns = [
    ["Version", "", (v) => v.name],
    ["Traffic", "number", (v) => percent(v.traffic)],
    [`Share of ${named(view.classes[c])}`, "number", (v) => estimate(v.shares[c], v.intervals?.[c])],
  ];
  fill("versions", view.window && view.versions.length > 0 && [
    h("div.heading", {}, h("h2", {}, "Model versions"), classChooser(view)),
    h("p.quiet", {}, "Each on its own records of the last window, without labels."),
    table(columns, view.versions),
  ]);
}

function drawReview({ review, labels }) {
  const columns = [["backlog", "Waiting for a first answer"], ["chosen", "Chosen"], ["labelled", "Labelled"], ["unlabelled", "Given up"]];
  const cells = columns.map(([key, heading]) => [heading, "", () => count(review[key] ?? 0)]);
  drawSection("review", "The review queue", `${counted(labels, "label")} used in all.`, cells, review ? [review] : []);
}

function errorRates({ name, errors }) {
  const id = `errors of ${name}`;
  const worst = errors.filter((error) => error.is_worst);
  const item = ({ kind, rate: [rate, ...interval], ...error }) => h("li", {}, `${kind} ${named(error.class)}: `, estimate(rate, interval));
  return !errors.length ? "–" : h("ul.rates", {},
    (isExpanded(id) ? errors : worst).map(item),
    worst.length < errors.length && h("li", {}, expander(id, errors.length)),
  );
}

function drawReviewers(view) {
  const columns = [
    ["Reviewer", "name", (r) => [r.name, " ", r.gold && badge("gold")]],
    ["Waiting", "number", (r) => (r.backlog == null ? "–" : count(r.backlog))],
    ["Answers", "number", (r) => count(r.answers)],
    ["Unsure", "number", (r) => count(r.skipped.unsure)],
    ["Gone", "number", (r) => count(r.skipped.gone)],
    ["Worst error rates", "whole", errorRates],
  ];
  drawSection("reviewers", "Reviewers", "Error rates are against gold labels, by the true class.", columns, view.segment.length ? [] : view.reviewers);
}

function drawEvents(view) {
  const columns = [
    ["When", "tight", (e) => e.when],
    ["Alert", "tight", (e) => badge(e.kind)],
    ["What happened", "", (e) => e.text],
  ];
  drawSection("events", view.source ? "When alerts would have fired" : "Recent alerts", null, columns, view.events, "prose");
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

function segmentChooser(view) {
  const keys = [...view.segments.map((s) => s.segment), view.segment].filter((segment) => segment.length);
  const names = new Map(keys.map((segment) => [JSON.stringify(segment), segmentName(segment)]));
  const options = [["[]", "Whole stream"], ...[...names].sort((a, b) => a[1].localeCompare(b[1]))];
  return chooser("Segment", options, JSON.stringify(view.segment), (value) => choose({ segment: JSON.parse(value) }));
}

function drawTitle(heading, state) {
  document.title = [state?.title, heading, "prevalence-monitor"].filter(Boolean).join(" · ");
  fill("title", heading);
  fill("state", state && pill(state));
}

function drawView(view, title, questions) {
  drawTitle([title, ...view.segment].join(" / "), view.state);
  fill("answers", view.window && view.cards.map((answer, i) => card(questions[i], answer)));
  const picked = view.order.filter((c) => view.classes[c] === chosen().get("class"));
  drawCharts(view, [...new Set([...picked, ...view.order])].slice(0, view.order.length === 2 ? 1 : MOST_CHARTS));
  [drawSteps, drawAlerts, drawClasses, drawSegments, drawVersions, drawPeriods, drawReview, drawReviewers, drawIncidents, drawEvents, drawRejections].forEach((draw) => draw(view));
  scrollIfNew();
}

// A class that was chosen in the table is charted above it.
addEventListener("hashchange", (event) => isNewChoice(event, "class") && byId("charts").scrollIntoView());

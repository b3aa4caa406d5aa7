// Builds elements and formats numbers. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// A property with a hyphen in its name is an attribute.
function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(properties)) {
    if (!key.includes("-")) element[key] = value;
    else if (value != null) element.setAttribute(key, value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

// A column is [heading, classes, a function from a row to its cell]. On a phone each row is a
// block, whose cells have their headings above them.
function table(columns, rows, style = "") {
  const head = columns.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading));
  const body = rows.map((row) =>
    h("tr", {}, columns.map(([heading, classes, cell]) => h(`td.${classes}`, { "data-heading": heading }, cell(row)))),
  );
  const grid = h(`table.${style}`, {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div.scroll", {}, grid);
}

// An option is [value, text].
function chooser(label, options, chosen, choose) {
  if (options.length < 2) return null;
  const items = options.map(([value, text]) => h("option", { value, defaultSelected: value === chosen }, text));
  return h("label", {}, label, h("select", { name: label, onchange: (event) => choose(event.target.value) }, items));
}

// What stands between backticks is code.
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
// A report has no daemon behind it, and so no runbook.
const isReport = () => byId("data").textContent !== "null";
// The daemon's address, which may have a proxy's path prefix.
const home = () => location.origin + location.pathname.replace(/\/?$/, "/");
const runbookLink = (section) => section && !isReport() ? [" ", h("a", { href: `${home()}runbook#${section}` }, "Runbook")] : null;
const notice = ({ tone, title, text, runbook }) => h(`div.panel.${tone}`, {}, h("h2", {}, title), h("p", {}, withCode(text), runbookLink(runbook)));
const pill = ({ tone, title, text }) => h(`span.pill.${tone}`, { title: text }, title);

const ALERT_TONES = { shift: "bad", anomaly: "bad", change: "warn", misfit: "warn" };
const badge = (kind, name, direction) =>
  h(`span.badge.${ALERT_TONES[kind] ?? ""}`, {}, [name ? `${kind}: ${name}` : kind, direction].filter(Boolean).join(" "));

const baselineName = (view, plain) => (view.season ? `${plain} for the time of ${view.season === "7d" ? "week" : "day"}` : plain);
const textbookName = (view, plain) => (view.textbook ? `${plain} (${view.textbook})` : plain);
const onThemeChange = (redraw) => matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

const count = (n) => Math.round(n).toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const named = (name) => `“${name}”`;
const segmentName = (segment) => segment.join(" / ");

// These three follow monitor/_base/shares.py.
function inPercent(value, nearness, mostDigits) {
  let digits = 1;
  while (digits < mostDigits && nearness < Number(`1e-${digits + 1}`)) digits += 1;
  if (nearness < Number(`1e-${mostDigits + 2}`)) digits = 1;
  const units = Math.floor(value * 10 ** (digits + 2) + 0.5);
  return (units / 10 ** digits).toFixed(digits);
}

const percent = (share) => (share == null ? "–" : `${inPercent(share, Math.min(share, 1 - share), 4)}%`);

function points(move) {
  if (move == null) return "–";
  const size = inPercent(Math.abs(move), Math.abs(move), 3);
  return Number(size) ? `${move < 0 ? "−" : "+"}${size}` : size;
}

const utc = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ") + " UTC";

// The end of a window: microseconds since the epoch, or a number of records.
const moment = (view, end) => (view.is_time ? utc(end / 1000) : `record ${count(end)}`);

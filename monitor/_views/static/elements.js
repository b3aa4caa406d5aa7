// Builds elements and formats numbers. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const last = (values) => values?.at(-1) ?? null;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

// An element is left alone while its content is the same, so that focus and selections survive.
function fill(id, ...children) {
  const element = byId(id);
  const fresh = h("div", {}, ...children);
  element.hidden = !fresh.hasChildNodes();
  if (fresh.innerHTML !== element.innerHTML) element.replaceChildren(...fresh.childNodes);
}

// A column is [heading, classes, a function from a row to its cell].
function table(columns, rows, style = "") {
  const head = columns.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading));
  const body = rows.map((row) =>
    h("tr", {}, columns.map(([, classes, cell]) => h(`td.${classes}`, {}, cell(row)))),
  );
  const grid = h(`table.${style}`, {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div.scroll", {}, grid);
}

// An option is [value, text].
function chooser(label, options, chosen, choose) {
  if (options.length < 2) return null;
  const items = options.map(([value, text]) => h("option", { value, defaultSelected: value === chosen }, text));
  return h("label", {}, label, h("select", { onchange: (event) => choose(event.target.value) }, items));
}

const notice = (tone, heading, ...text) =>
  h(`div.panel.${tone}`, {}, h("h2", {}, heading), h("p", {}, ...text));

const count = (n) => Math.round(n).toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const named = (name) => `“${name}”`;
const segmentName = (segment) => segment.join(" / ");

function percent(share) {
  if (share == null) return "–";
  const digits = share > 0 && Math.min(share, 1 - share) < 0.01 && share < 1 ? 2 : 1;
  return `${(100 * share).toFixed(digits)}%`;
}

function points(move) {
  return `${move < 0 ? "−" : "+"}${Math.abs(100 * move).toFixed(Math.abs(move) < 0.001 ? 2 : 1)}`;
}

const utc = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ") + " UTC";

// The end of a window: microseconds since the epoch, or a number of records.
const moment = (view, end) => (view.is_time ? utc(end / 1000) : `record ${count(end)}`);

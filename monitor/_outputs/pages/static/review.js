// The reviewers' page. An answer stays in this browser until the monitor has stored it.

const RETRY_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 20000;
const RENEW_MILLISECONDS = 30000;
// After this long without a key or a touch, the page stops keeping its record from the others.
const AWAY_MILLISECONDS = 10 * 60000;
const UNDOABLE = 20;
const CLASS_KEYS = "1234567890abcdefhijklmnopqrstvwxy";
// An address takes brackets only in pairs, and no mark that ends a sentence.
const ADDRESS = /(https?:\/\/(?:[^\s<>"()]|\([^\s<>"()]*\))*(?:[^\s<>"().,;:!?\]']|\([^\s<>"()]*\)))/i;
// The second tap of a double tap must not answer the next record.
const LEAST_MILLISECONDS = 400;
// With more classes than this, their buttons would cover the record if they stayed on the screen.
const FEW_CLASSES = 6;

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const secret = location.hash.slice(1).replace(/[^\w-]/g, "");
const seat = crypto.getRandomValues(new Uint32Array(3)).join("-");
const answered = [];
let view = null;
let isBusy = true;
let lastTouched = Date.now();
// Calls take turns, so that an older response never replaces a newer one.
let calls = Promise.resolve();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showTrouble(text) {
  say("trouble", text);
  byId("trouble").hidden = !text;
}

// Addresses become links, which fetch nothing until they are followed. The rest stays text.
function withLinks(text) {
  const link = (href) => element("a", { href, target: "_blank", rel: "noopener noreferrer nofollow" }, href);
  return text.split(ADDRESS).map((part, i) => (i % 2 ? link(part) : part));
}

const count = (n) => n.toLocaleString("en");
const points = (width) => `${(100 * width).toFixed(width < 0.01 ? 2 : 1)} points`;

function gainText({ period, start, listed, name, now, when_done, is_at_most }) {
  const share = name === "__any__" ? "the share with any label" : `the share of “${name}”`;
  const today = now == null ? "has no interval yet" : `has an interval that is ${points(now)} wide`;
  const expected = when_done != null && `${is_at_most ? "at most about" : "about"} ${points(when_done)}`;
  const done = expected ? ` With its ${count(listed)} in this list done, that would be ${expected}.` : "";
  return `In the ${period} from ${start}, ${share} ${today}.${done}`;
}

function drawClasses() {
  const choices = view.classes.map((name, i) => {
    const key = CLASS_KEYS[i] ? [element("kbd", {}, CLASS_KEYS[i].toUpperCase()), " "] : [];
    if (view.is_multi_label) return element("label", {}, element("input", { type: "checkbox", onchange: drawControls }), ...key, name);
    return element("button", { type: "button", onclick: () => answer({ classes: [name] }) }, ...key, name);
  });
  byId("classes").replaceChildren(...choices);
  byId("controls").classList.toggle("few", choices.length <= FEW_CLASSES);
}

const boxes = () => [...byId("classes").querySelectorAll("input")];
const ticked = () => view.classes.filter((_, i) => boxes()[i]?.checked);

function drawControls() {
  for (const id of ["classes", "unsure", "gone"]) byId(id).hidden = !view.record;
  byId("save").hidden = !(view.record && view.is_multi_label);
  byId("save").lastChild.textContent = ticked().length ? `save ${ticked().length}` : "none of these";
  for (const button of byId("controls").querySelectorAll("button")) {
    button.setAttribute("aria-disabled", isBusy || (button.id === "undo" && !answered.length));
  }
}

function drawRecord() {
  const { record, answers, left } = view;
  const others = left ? "Others have the last records open." : "The list is done.";
  say("heading", record ? `Record ${record.id}` : "Nothing to review");
  const said = answers.map(([reviewer, what]) => [`Answer of ${reviewer || "an unnamed reviewer"}`, what]);
  const lack = view.carries && !record?.fields.length ? [["No content", "It came without any, or that is no longer kept. Look it up by its id."]] : [];
  const pairs = record ? [...record.fields, ...lack, ...said] : [["For now", `${others} This page will show any new ones.`]];
  byId("fields").replaceChildren(...pairs.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, ...withLinks(text))]));
  boxes().forEach((box) => (box.checked = false));
}

function draw(next) {
  const differs = (key) => JSON.stringify(next[key]) !== JSON.stringify(view?.[key]);
  const changed = ["classes", "instructions", "record"].filter(differs);
  view = next;
  document.title = `Review · ${view.stream}`;
  say("title", `${view.stream} · ${view.reviewer}`);
  say("left", `${count(view.left)} left`);
  say("gain", view.gain ? gainText(view.gain) : "");
  byId("help").hidden = !view.instructions;
  byId("record").hidden = byId("controls").hidden = false;
  if (changed.includes("instructions")) byId("instructions").replaceChildren(...withLinks(view.instructions));
  if (changed.includes("classes")) drawClasses();
  if (changed.includes("record") || !view.record) drawRecord();
  // A screen reader then reads the new record, and Enter does not press the last button again.
  if (changed.includes("record")) {
    byId("record").focus({ preventScroll: true });
    if (byId("record").getBoundingClientRect().top < 0) byId("record").scrollIntoView();
  }
  drawControls();
}

function post(turn, options) {
  const headers = { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" };
  return fetch(location.pathname, { method: "POST", headers, body: JSON.stringify({ seat, ...turn }), ...options });
}

class Refusal extends Error {}

// It keeps trying while the monitor is away.
async function call(turn) {
  for (;;) {
    const response = await post(turn, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) }).catch(() => null);
    const body = await response?.json().catch(() => null);
    if (response?.ok && body) {
      showTrouble(body.refusal ? `That answer does not count: ${body.refusal}.` : "");
      return body;
    }
    if (body?.error && response.status < 429) throw Object.assign(new Refusal(body.error), { status: response.status });
    showTrouble(`The monitor does not answer. ${turn.reply ? "Your answer is kept in this browser. " : ""}This page keeps trying.`);
    await pause(RETRY_MILLISECONDS);
  }
}

// The answers that this browser has yet to deliver for a reviewer, whatever link they came by.
const prefixOf = ({ reviewer }) => `answer ${JSON.stringify([location.pathname, reviewer])} `;

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

async function deliver(key, reply) {
  stored((storage) => storage.setItem(key, JSON.stringify(reply)));
  const next = await call({ reply }).catch((error) => {
    if (![400, 422].includes(error.status)) throw error;
    return call({}).then((current) => {
      showTrouble(`That answer does not count: ${error.message}.`);
      return { ...current, refusal: error.message };
    });
  });
  stored((storage) => storage.removeItem(key));
  return next;
}

function inTurn(work) {
  calls = calls.then(work).catch((error) => {
    const unsaved = view && isBusy ? " Your last answer has not been stored." : "";
    showTrouble(`${error.message[0].toUpperCase()}${error.message.slice(1)}.${unsaved}`);
    view = null;
    for (const id of ["help", "record", "controls"]) byId(id).hidden = true;
    for (const id of ["left", "gain", "fields"]) say(id, "");
  });
}

function send(reply, words, whenStored) {
  const key = prefixOf(view) + reply.record.id;
  stored((storage) => storage.setItem(key, JSON.stringify(reply)));
  isBusy = true;
  drawControls();
  inTurn(async () => {
    const settled = pause(LEAST_MILLISECONDS);
    const next = await deliver(key, reply);
    say("last", next.refusal ? "" : words);
    draw(next);
    if (!next.refusal) whenStored();
    await settled;
    isBusy = false;
    drawControls();
  });
}

function answer(choice) {
  if (isBusy || !view?.record) return;
  const { record } = view;
  const what = choice.action ?? (choice.classes.join(", ") || "none");
  send({ record, ...choice }, `Saved ${record.id} as ${what}.`, () => {
    answered.push({ record, ...choice });
    answered.splice(0, answered.length - UNDOABLE);
  });
}

function undo() {
  if (isBusy || !view || !answered.length) return;
  const { record, classes = [] } = answered.pop();
  send({ record, action: "undo" }, `Your answer on ${record.id} is withdrawn.`, () => {
    if (view.record?.id === record.id) boxes().forEach((box, i) => (box.checked = classes.includes(view.classes[i])));
  });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !view) return;
  const key = event.key.toLowerCase();
  const isOnControl = event.target.closest?.("a, button, summary");
  const ofClass = key.length === 1 && byId("classes").children[CLASS_KEYS.indexOf(key)];
  const id = { u: "unsure", g: "gone", z: "undo", enter: view.is_multi_label && !isOnControl && "save" }[key];
  const control = ofClass || (id && byId(id));
  if (!control) return;
  event.preventDefault();
  if (!event.repeat) control.click();
}

function renew() {
  const isAway = Date.now() - lastTouched > AWAY_MILLISECONDS;
  if (isBusy || !view || (isAway && view.record)) return;
  inTurn(async () => {
    const showing = view?.record?.id;
    const next = await call({ showing });
    if (isBusy) return;
    if (showing && next.record?.id !== showing) say("last", `Someone else has taken ${showing}.`);
    draw(next);
  });
}

async function start() {
  let next = await call({});
  const prefix = prefixOf(next);
  for (const key of stored(Object.keys) ?? []) {
    if (key.startsWith(prefix)) next = await deliver(key, JSON.parse(localStorage.getItem(key)));
  }
  isBusy = false;
  draw(next);
}

byId("save").onclick = () => answer({ classes: ticked() });
byId("unsure").onclick = () => answer({ action: "unsure" });
byId("gone").onclick = () => answer({ action: "gone" });
byId("undo").onclick = undo;
addEventListener("keydown", onKey);
for (const kind of ["keydown", "pointerdown", "scroll"]) addEventListener(kind, () => (lastTouched = Date.now()));
addEventListener("pagehide", () => view && post({ is_leaving: true }, { keepalive: true }).catch(() => {}));
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("hashchange", () => location.reload());
setInterval(renew, RENEW_MILLISECONDS);
inTurn(start);

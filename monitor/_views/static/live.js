// The status page. It asks the daemon for a view every two seconds.

const POLL_MILLISECONDS = 2000;
let latest = null;
let asked = 0;
let token = sessionStorage.getItem("token");

function go(stream, segment) {
  location.hash = new URLSearchParams([["stream", stream], ...segment.map((value) => ["segment", value])]);
}

function statusNotices(view) {
  const needed = view.is_time ? "when its time is up" : `after ${counted(view.size, "record")}`;
  const post = ["Post them to ", h("code", {}, new URL(`v1/streams/${view.name}/records`, location.href).href)];
  const waiting = {
    empty: ["", "No records yet", ...(view.source_type === "http" ? post : [`Nothing has come from this stream's ${view.source_type} source.`])],
    warming_up: ["", "Warming up", `${counted(view.accepted, "record")} so far. The first window closes ${needed}.`],
    silent: ["warn", "The stream is silent", "No usable record has come for a while, so there is no current estimate. Alerts stay as they were."],
    too_few_records: ["warn", "Too little to go on", `The latest window has too few ${view.primary === "audited" ? "labels" : "records"} for an estimate.`],
  }[view.status];
  return [
    view.problem && notice("bad", "This stream is taking no records", `The cause: ${view.problem}.`),
    waiting && notice(...waiting),
    ...warnings(view),
  ];
}

redraw = () => {
  const view = latest;
  if (!view) return;
  const open = (segment) => go(view.name, segment);
  const streams = view.streams.map(({ name, firing }) => [name, firing ? `${name} (alert)` : name]);
  const rows = drawView(view, view.name, open);
  fill("subtitle", `Windows of ${view.window} · ${counted(view.accepted, "record")} counted`);
  fill("choices", chooser("Stream", streams, view.name, (name) => go(name, [])), segmentChooser(view, open));
  fill("notice", statusNotices(view));
  fill("answers", ["empty", "warming_up"].includes(view.status) ? [] : [
    card("What is the true share now?", shareAnswer(view, rows)),
    card("Has it moved?", movedAnswer(view, rows)),
    card("Can it be trusted?", trustAnswer(view, rows)),
  ]);
};

function askForToken() {
  const input = h("input", { type: "password", autocomplete: "off", required: true, pattern: "[ -~]+" });
  const submit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", (token = input.value.trim()));
    refresh();
  };
  const panel = notice("", "This monitor needs its read token", token ? "That token was not accepted." : "It is kept in this tab only.");
  panel.append(h("form", { onsubmit: submit }, h("label", {}, "Token", input), h("button.plain", {}, "Open")));
  fill("notice", panel);
}

async function refresh() {
  const turn = ++asked;
  let view;
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const answer = await fetch(`-/view?${location.hash.slice(1)}`, { headers, signal: AbortSignal.timeout(10000) });
    if (answer.status === 401) return askForToken();
    if (!answer.ok) throw new Error(answer.statusText);
    view = await answer.json();
  } catch {
    fill("answers");
    fill("notice", notice("bad", "The monitor does not answer", "What is shown below is out of date. This page keeps trying."));
  }
  if (turn !== asked) return;
  setTimeout(() => turn === asked && refresh(), POLL_MILLISECONDS);
  if (view) {
    latest = view;
    redraw();
  }
}

addEventListener("hashchange", refresh);
refresh();

// The status page. It asks the daemon for a view every two seconds.

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 6000;
const QUESTIONS = ["What is the true share now?", "Has it moved?", "Can it be trusted?"];

// The last answer, while it is current and about what the address asks for.
let latest = null;
let asked = 0;
let token = sessionStorage.getItem("token");
let tries = 0;

const openStream = (name) => choose({ stream: name || null }, new URLSearchParams());

function redraw() {
  if (latest?.subject !== subject()) return;
  const { view } = latest;
  document.body.dataset.shows = view.overview ? "overview" : "stream";
  if (view.overview) {
    drawOverview(view);
    fill("choices");
    fill("notice", view.missing != null && notice({ tone: "warn", title: `There is no stream ${named(view.missing)}`, text: "These are the streams of this monitor." }), view.broken.map(notice));
    return;
  }
  drawView(view, view.name, QUESTIONS);
  const several = view.streams.length > 1;
  fill("subtitle", several && [link("#", "All streams"), " · "], `Windows of ${view.window} · ${counted(view.accepted, "record")} counted`);
  fill("choices", chooser("Stream", view.streams.map((name) => [name, name]), view.name, openStream), segmentChooser(view));
  fill("notice", [...view.broken, ...view.notices].map(notice));
}

// Nothing that was shown before may pass for the present.
function showTrouble(title, panel) {
  latest = null;
  document.body.dataset.shows = "trouble";
  drawTitle(title);
  ["subtitle", "choices", "answers", "overview"].forEach((id) => fill(id));
  fill("notice", panel);
}

function askForToken() {
  const input = h("input", { type: "password", autocomplete: "off", required: true, pattern: "[ -~]+" });
  const submit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", (token = input.value.trim()));
    tries += 1;
    refresh();
  };
  const refused = tries ? `That token was not accepted (try ${tries}).` : "The token of this tab is no longer accepted.";
  const panel = notice({ tone: token ? "bad" : "unknown", title: "This monitor needs its read token", text: token ? refused : "It is kept in this tab only." });
  panel.append(h("form", { onsubmit: submit }, h("label", {}, "Token", input), h("button.plain", {}, "Open")));
  showTrouble("Locked", panel);
  input.focus();
}

async function fetchView(about) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  try {
    const answer = await fetch(`-/view?${about}`, { headers, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    return { status: answer.status, view: await answer.json() };
  } catch {
    return {};
  }
}

async function refresh() {
  const turn = ++asked;
  const about = subject();
  const { status, view } = await fetchView(about);
  if (turn !== asked) return;
  if (status === 401) return askForToken();
  setTimeout(() => turn === asked && refresh(), POLL_MILLISECONDS);
  if (status !== 200) {
    const text = `${view?.error ?? "Nothing is known of its streams now"}. This page keeps trying.`;
    return showTrouble("No answer", notice({ tone: "bad", title: "The monitor does not answer", text }));
  }
  [latest, tries] = [{ subject: about, view }, 0];
  redraw();
}

addEventListener("hashchange", () => {
  redraw();
  refresh();
});
// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => latest && !document.hidden && refresh());
onThemeChange(redraw);
refresh();

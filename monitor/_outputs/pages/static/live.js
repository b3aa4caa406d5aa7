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
  fill("subtitle", several && [link("#", "All streams"), " · "], view.window && `Windows of ${view.window} · `, `${counted(view.accepted, "record")} counted`);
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
  const input = h("input", { name: "token", type: "password", autocomplete: "off", required: true, pattern: "[ -~]+" });
  const submit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", (token = event.target.elements.token.value.trim()));
    event.target.reset();
    tries += 1;
    refresh();
  };
  const refused = tries ? `That token was not accepted (try ${tries}).` : "The token of this tab is no longer accepted.";
  const panel = notice({ tone: token ? "bad" : "unknown", title: "This monitor needs its read token", text: token ? refused : "It is kept in this tab only." });
  panel.append(h("form", { onsubmit: submit }, h("label", {}, "Token", input), h("button.plain", {}, "Open")));
  showTrouble("Locked", panel);
  byId("notice").querySelector("input").focus();
}

const ask = (route, signal) => fetch(home() + route, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal });

async function answerTo(route) {
  const answer = await ask(route);
  if (!answer.ok) throw new Error((await answer.json()).error);
  return answer;
}

// The revisions that were last asked for: of which period, as of which revision, and the answer.
let revisions = {};

async function fetchRevisions(route, revision) {
  const wanted = { ...(revisions.route === route ? revisions : {}), route, revision };
  revisions = wanted;
  try {
    wanted.rows = await (await answerTo(route)).json();
    redraw();
  } catch {
    wanted.revision = null; // the next refresh asks again
  }
}

// What the periods view asks of its page.
const periodsSource = {
  hasCsv: () => true,
  csv: async (view, kind) => (await answerTo(`v1/streams/${encodeURIComponent(view.name)}/periods?period=${kind}&format=csv`)).blob(),
  revisions(view, kind, period) {
    const query = linkTo({ period: kind, start: period.start, segment: view.segment }, new URLSearchParams()).slice(1);
    const route = `-/view/${encodeURIComponent(view.name)}/revisions?${query}`;
    const revision = `${period.revision} ${period.final}`;
    if (revisions.route !== route || revisions.revision !== revision) fetchRevisions(route, revision);
    return revisions.rows;
  },
};

async function fetchView(about) {
  const query = linkTo({ period: chosen().get("period"), start: chosen().get("start") }, new URLSearchParams(about)).slice(1);
  try {
    const answer = await ask(`-/view?${query}`, AbortSignal.timeout(PATIENCE_MILLISECONDS));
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
  latest = { subject: about, view };
  tries = 0;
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

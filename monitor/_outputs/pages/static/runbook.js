// A link carries no token, so the runbook asks for itself again, with the status page's.

const form = document.querySelector("form");
const streamsIn = (page) => Number(page.querySelector("nav").dataset.streams);

// It says whether the token shows more streams than the page has without it.
async function showIncidents(token) {
  const answer = await fetch(location.pathname.split("/").at(-1), { headers: { Authorization: `Bearer ${token}` } });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (streamsIn(page) <= streamsIn(document)) return false;
  document.querySelectorAll("aside").forEach((box) => box.remove());
  for (const heading of page.querySelectorAll("h2")) {
    const boxes = [];
    for (let box = heading.nextElementSibling; box?.matches("aside"); box = box.nextElementSibling) boxes.push(box);
    document.getElementById(heading.id).after(...boxes);
  }
  document.querySelector(":target")?.scrollIntoView();
  return true;
}

async function tryToken(token) {
  let problem = "That token was not accepted.";
  try {
    if (await showIncidents(token)) problem = "";
  } catch {
    problem = "The monitor does not answer.";
  }
  if (!problem) sessionStorage.setItem("token", token);
  form.hidden = !problem;
  form.querySelector("output").value = problem;
}

form.onsubmit = (event) => {
  event.preventDefault();
  tryToken(form.querySelector("input").value.trim());
};
const kept = sessionStorage.getItem("token");
if (kept) tryToken(kept);
else form.hidden = false;

// All that the reader has chosen is in the address, so that a link restores the view.

const chosen = () => new URLSearchParams(location.hash.slice(1));

// The address with some choices changed. Each is a value, a list of them, or null to remove it.
function linkTo(changes, from = chosen()) {
  for (const [key, value] of Object.entries(changes)) {
    from.delete(key);
    for (const item of [value ?? []].flat()) from.append(key, item);
  }
  return `#${from}`;
}

function choose(changes, from) {
  location.hash = linkTo(changes, from);
}

// In a notebook's frame a link would be resolved against the notebook, so a click sets the hash.
function link(address, text, properties = {}) {
  const follow = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    location.hash = address;
  };
  return h("a", { href: address, onclick: follow, ...properties }, text);
}

const streamLink = (stream, segment = []) => linkTo({ stream, segment }, new URLSearchParams());

// The stream and segment, which are what the data depends on.
const subject = () => streamLink(chosen().get("stream"), chosen().getAll("segment")).slice(1);

function zoom() {
  const [from, to] = ["from", "to"].map((key) => parseFloat(chosen().get(key)));
  return from < to ? [from, to] : null;
}

const isExpanded = (id) => chosen().getAll("all").includes(id);

// It stays in its place once it has been followed, and so keeps the focus.
function expander(id, total) {
  const others = chosen().getAll("all").filter((other) => other !== id);
  const [all, text] = isExpanded(id) ? [others, "Show fewer"] : [[...others, id], `Show all ${count(total)}`];
  return link(linkTo({ all }), text, { "data-name": `all ${id}` });
}

// Whether a change of the address has given this choice a new value.
const isNewChoice = ({ oldURL }, key) => chosen().has(key) && chosen().get(key) !== new URLSearchParams(oldURL.split("#")[1]).get(key);

let shownSubject = subject();

// Another stream or segment is read from the top.
function scrollIfNew() {
  if (shownSubject !== subject()) scrollTo(0, 0);
  shownSubject = subject();
}

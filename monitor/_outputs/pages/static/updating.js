// Brings the page up to date in place, so that focus, selections and scrolling survive a refresh.

const HANDLERS = ["onclick", "onchange", "onkeydown", "onsubmit"];
const CONTROLS = "a, button, select, input, [tabindex]";

// What a control is for. Rows change places, so the same element may come to stand for another.
const purpose = (control) => control.dataset.name || control.name || control.getAttribute("href") || control.textContent;

// Makes a change within an element, and leaves the focus on the control with the same purpose.
function keepingFocus(element, change) {
  const focused = document.activeElement;
  if (!element.contains(focused)) return change();
  const wanted = purpose(focused);
  change();
  const isKept = focused.isConnected && purpose(focused) === wanted;
  const heir = isKept ? focused : [...element.querySelectorAll(CONTROLS)].find((control) => purpose(control) === wanted);
  heir?.focus({ preventScroll: true });
}

function onBeforeElUpdated(old, fresh) {
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  if (old.matches(".scroll[tabindex]")) fresh.tabIndex = 0;
  // A list that is open must not jump back to the option that was chosen last.
  return !(old.matches("select:focus") && old.isEqualNode(fresh));
}

function fill(id, ...children) {
  const element = byId(id);
  const fresh = h("div", {}, ...children);
  element.hidden = !fresh.hasChildNodes();
  keepingFocus(element, () => morphdom(element, fresh, { childrenOnly: true, onBeforeElUpdated }));
  // A keyboard must be able to scroll a table that is too wide.
  for (const scroller of element.querySelectorAll(".scroll")) {
    if (scroller.scrollWidth > scroller.clientWidth) scroller.tabIndex = 0;
  }
}

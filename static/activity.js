// Refreshes live regions without losing the user's input, and manages the selection of incidents.
"use strict";

/** A region's HTML without its forms' stamps, which differ each time. @param {Element} region @returns {string} */
const contentOf = (region) => region.innerHTML.replace(/<input type="hidden" name="_\w+" value="\w+">/g, "");

/** The HTML that the server last sent for each region, by ID. @type {Map<string, string>} */
const served = new Map();
const regions = document.getElementById("live")?.getAttribute("hx-select-oob");
for (const region of regions ? document.querySelectorAll(regions) : []) served.set(region.id, contentOf(region));

// A click is lost if its button is replaced between press and release.
let pressedAt = -Infinity;
document.addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp));
document.addEventListener("pointerup", () => (pressedAt = -Infinity));

let selectedAt = -Infinity;
document.addEventListener("selectionchange", (event) => (selectedAt = event.timeStamp));

/** @param {Element} region @returns {boolean} */
function isInUse(region) {
  const selection = getSelection();
  const hasSelectedText = !selection.isCollapsed && region.contains(selection.anchorNode);
  // Selected text delays a refresh only briefly, so that an unattended display stays current.
  return performance.now() - pressedAt < 2000 || (hasSelectedText && performance.now() - selectedAt < 15000);
}

/** @param {Element} old @param {Element} fresh */
function copyInputState(old, fresh) {
  for (const element of old.querySelectorAll("input[id], select[id], details[id]")) {
    const replacement = fresh.querySelector(`#${CSS.escape(element.id)}`);
    if (!replacement) continue;
    if (element.matches("details")) replacement.open = element.open;
    else if (element.type === "checkbox") replacement.checked = element.checked && !replacement.disabled;
    else replacement.value = element.value;
  }
}

document.addEventListener("htmx:oobBeforeSwap", (/** @type {CustomEvent} */ { detail }) => {
  const old = detail.target;
  const fresh = detail.fragment.firstElementChild;
  detail.shouldSwap = served.get(old.id) !== contentOf(fresh) && !isInUse(old);
  if (!detail.shouldSwap) return;
  served.set(old.id, contentOf(fresh));
  copyInputState(old, fresh);
  const { scrollTop } = old;
  queueMicrotask(() => {
    fresh.scrollTop = scrollTop;
    showSelection();
  });
});

// If the session has expired, the response is the sign-in page: reload to show it.
document.addEventListener("htmx:beforeSwap", (/** @type {CustomEvent} */ { detail }) => {
  if (!detail.xhr.responseURL.startsWith(`${rootUrl()}sign-in`)) return;
  detail.shouldSwap = false;
  location.reload();
});

const bulk = document.getElementById("bulk");

/** Checks the rows of each selected group, and shows how many incidents are selected. */
function showSelection() {
  if (!bulk) return;
  let count = 0;
  for (const group of document.querySelectorAll(".group")) {
    const whole = group.querySelector("[name=group]:checked");
    if (whole) for (const row of group.querySelectorAll("[data-waits]")) row.checked = true;
    count += Number(whole?.dataset.count ?? 0);
    count += group.querySelectorAll(`[name=incident]:checked${whole ? ":not([data-waits])" : ""}`).length;
  }
  document.getElementById("selected").textContent = `${count} selected`;
}

document.addEventListener("change", (/** @type {Event} */ { target }) => {
  const group = target.closest(".group");
  if (!group) return;
  if (target.name === "group") for (const row of group.querySelectorAll("[data-waits]")) row.checked = target.checked;
  else if (target.matches("[data-waits]")) group.querySelector("input[name=group]").checked = false;
  showSelection();
});

// Enter on a row's checkbox moves the focus to the comment.
document.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || !event.target.matches(".group [type=checkbox]")) return;
  event.preventDefault();
  bulk.elements.comment.focus();
});

// htmx misses which button was pressed if the button is outside its form and has just been swapped in.
document.getElementById("at-once")?.addEventListener("htmx:configRequest", (/** @type {CustomEvent} */ { detail }) => {
  const { name, value } = detail.triggeringEvent.submitter;
  detail.parameters[name] = value;
});

bulk?.addEventListener("reset", () => setTimeout(showSelection));
bulk?.addEventListener("htmx:afterRequest", (/** @type {CustomEvent} */ { detail }) => {
  if (detail.successful) bulk.reset();
});

let fading = 0;
document.getElementById("outcome")?.addEventListener("htmx:afterSwap", (/** @type {Event} */ { target }) => {
  clearTimeout(fading);
  fading = setTimeout(() => target.replaceChildren(), 4000);
});

showSelection();

// Live regions that keep what the visitor has done in them, and the selection of incidents.
"use strict";

/** What the server last had in each region, by ID. @type {Map<string, string>} */
const served = new Map();
const regions = document.getElementById("live")?.getAttribute("hx-select-oob");
for (const region of regions ? document.querySelectorAll(regions) : []) served.set(region.id, region.innerHTML);

// A click is lost if its button is replaced between press and release.
let pressedAt = -Infinity;
document.addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp));
document.addEventListener("pointerup", () => (pressedAt = -Infinity));

let markedAt = -Infinity;
document.addEventListener("selectionchange", (event) => (markedAt = event.timeStamp));

/** @param {Element} region @returns {boolean} */
function isInUse(region) {
  const selection = getSelection();
  const hasMarkedText = !selection.isCollapsed && region.contains(selection.anchorNode);
  // Marked text must not freeze a page that is left on a wall.
  return performance.now() - pressedAt < 2000 || (hasMarkedText && performance.now() - markedAt < 15000);
}

/** @param {Element} old @param {Element} fresh */
function carryOver(old, fresh) {
  for (const element of old.querySelectorAll("input[id], select[id], details[id]")) {
    const twin = fresh.querySelector(`#${CSS.escape(element.id)}`);
    if (!twin) continue;
    if (element.matches("details")) twin.open = element.open;
    else if (element.type === "checkbox") twin.checked = element.checked && !twin.disabled;
    else twin.value = element.value;
  }
}

document.addEventListener("htmx:oobBeforeSwap", (/** @type {CustomEvent} */ { detail }) => {
  const old = detail.target;
  const fresh = detail.fragment.firstElementChild;
  detail.shouldSwap = served.get(old.id) !== fresh.innerHTML && !isInUse(old);
  if (!detail.shouldSwap) return;
  served.set(old.id, fresh.innerHTML);
  carryOver(old, fresh);
  const { scrollTop } = old;
  queueMicrotask(() => {
    fresh.scrollTop = scrollTop;
    showSelection();
  });
});

// The session has ended, and the answer is the sign-in page.
document.addEventListener("htmx:beforeSwap", (/** @type {CustomEvent} */ { detail }) => {
  if (!new URL(detail.xhr.responseURL).pathname.startsWith("/sign-in")) return;
  detail.shouldSwap = false;
  location.reload();
});

const bulk = document.getElementById("bulk");

/** Ticks the rows of each selected group, and says how many incidents are selected. */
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

// From any ticked row, Enter leads on to the comment.
document.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || !event.target.matches(".group [type=checkbox]")) return;
  event.preventDefault();
  bulk.elements.comment.focus();
});

// htmx misses which button was pressed if that stands outside its form and has just been swapped in.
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

// Reloading the answer to a form must not send the form again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

showSelection();

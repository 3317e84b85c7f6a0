// @ts-check
// The picker of weekly windows always ends in a row without days.
"use strict";

document.querySelector(".hours")?.addEventListener("change", ({ currentTarget }) => {
  const last = /** @type {HTMLElement} */ (currentTarget).lastElementChild;
  if (!last?.querySelector(":checked")) return;
  const next = /** @type {HTMLElement} */ (last.cloneNode(true));
  next.querySelectorAll("input").forEach((input) => (input.checked = false));
  last.after(next);
});

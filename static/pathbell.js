// What every page can use: questions before a form is sent, copying, and word of failed updates.
"use strict";

/** @param {string} text Shown at the foot of the window; nothing, if empty. */
function showTrouble(text) {
  const trouble = document.getElementById("trouble");
  trouble.textContent = text;
  trouble.hidden = !text;
}

document.addEventListener("submit", (/** @type {SubmitEvent} */ event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

document.addEventListener("click", async (/** @type {MouseEvent} */ event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP.
    button.textContent = "Press Ctrl+C";
  }
});

// A page that has stopped updating must not pass for one with nothing to tell.
document.addEventListener("htmx:sendError", () => {
  showTrouble("Pathbell can't be reached, so this page may be out of date.");
});

document.addEventListener("htmx:afterRequest", (/** @type {CustomEvent} */ { detail }) => {
  if (detail.successful) return showTrouble("");
  if (!detail.xhr.status) return;
  const page = new DOMParser().parseFromString(detail.xhr.responseText, "text/html");
  showTrouble(page.getElementById("detail")?.textContent ?? `The request failed (${detail.xhr.status}).`);
});

// Shared by all pages: confirmation prompts, copy buttons, and a banner for failed requests.
"use strict";

/** @param {string} text The message at the bottom of the window. Empty hides it. */
function showBanner(text) {
  const banner = document.getElementById("trouble");
  banner.textContent = text;
  banner.hidden = !text;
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
    // Browsers deny clipboard access to pages on plain HTTP.
    button.textContent = "Press Ctrl+C";
  }
});

// Without a warning, a page that has stopped updating would look as if all were well.
document.addEventListener("htmx:sendError", () => {
  showBanner("Pathbell can't be reached, so this page may be out of date.");
});

document.addEventListener("htmx:afterRequest", (/** @type {CustomEvent} */ { detail }) => {
  if (detail.successful) return showBanner("");
  if (!detail.xhr.status) return;
  const page = new DOMParser().parseFromString(detail.xhr.responseText, "text/html");
  showBanner(page.getElementById("detail")?.textContent ?? `The request failed (${detail.xhr.status}).`);
});

/** The service's own address with a slash at its end, which has the path of `public_url`. */
globalThis.rootUrl = () => /** @type {HTMLAnchorElement} */ (document.querySelector("a.brand")).href;

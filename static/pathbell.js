// Shared by all pages: confirmation prompts, copy buttons, a banner for failed requests, and the
// browser's part in sending a form only once (see src/web/pages/forms).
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

/** Whether a response is an error that belongs in the form, and not a whole page. @param {XMLHttpRequest} xhr */
const isFormError = (xhr) => xhr.status >= 400 && /^\s*<(?!!doctype|html)/i.test(xhr.responseText) && Boolean(xhr.getResponseHeader("pathbell-version"));

// The response to a form takes the address of the form's page, so that a reload sends nothing.
if (document.body.dataset.sentKey && document.referrer) history.replaceState(null, "", document.referrer);

document.addEventListener("htmx:confirm", (/** @type {CustomEvent} */ event) => {
  // htmx would queue the second click of a double click, and send it with the next key.
  if (event.detail.verb === "post" && event.detail.elt.matches("form.htmx-request")) event.preventDefault();
});

document.addEventListener("htmx:configRequest", (/** @type {CustomEvent} */ { detail }) => {
  // A preview sends its form's values too, but is no submission.
  if (!detail.elt.matches("form")) delete detail.parameters._key;
});

document.addEventListener("htmx:beforeSwap", (/** @type {CustomEvent} */ { detail }) => {
  if (isFormError(detail.xhr)) detail.shouldSwap = true;
});

/** A value for a form's `_key`. @returns {string} */
function newFormKey() {
  const random = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// A form that htmx has sent stays on the page, and needs a new stamp for its next use. The status 409
// may mean that a crash has cut off the first submission, whose key the server goes on refusing.
document.addEventListener("htmx:afterRequest", (/** @type {CustomEvent} */ { detail: { elt, xhr, successful } }) => {
  const version = xhr.getResponseHeader("pathbell-version");
  if (!version || !elt.matches("form")) return;
  elt.elements._version.value = version;
  if (successful || xhr.status === 409) elt.elements._key.value = newFormKey();
});

// Without a warning, a page that has stopped updating would look as if all were well.
document.addEventListener("htmx:sendError", () => {
  showBanner("Pathbell can't be reached, so this page may be out of date.");
});

document.addEventListener("htmx:afterRequest", (/** @type {CustomEvent} */ { detail }) => {
  if (detail.successful || isFormError(detail.xhr)) return showBanner("");
  if (!detail.xhr.status) return;
  const page = new DOMParser().parseFromString(detail.xhr.responseText, "text/html");
  showBanner(page.getElementById("detail")?.textContent ?? `The request failed (${detail.xhr.status}).`);
});

/** The service's own address with a slash at its end, which has the path of `public_url`. */
globalThis.rootUrl = () => /** @type {HTMLAnchorElement} */ (document.querySelector("a.brand")).href;

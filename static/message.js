// @ts-check
// The editor's templates: a click inserts a field, and the message is previewed after each edit.
"use strict";

(() => {
  const section = /** @type {HTMLDetailsElement} */ (document.getElementById("message"));
  const panel = /** @type {HTMLElement} */ (document.getElementById("message-preview"));
  /** The template that last had the focus. */
  let template = /** @type {HTMLInputElement} */ (section.querySelector("[name=subject]"));
  let timer = 0;

  function refresh() {
    clearTimeout(timer);
    if (section.open) timer = setTimeout(() => /** @type {any} */ (window).htmx.trigger(panel, "refresh"), 300);
  }

  section.addEventListener("focusin", ({ target }) => {
    if (/** @type {Element} */ (target).matches("input, textarea")) template = /** @type {HTMLInputElement} */ (target);
  });

  panel.addEventListener("click", ({ target }) => {
    const expression = /** @type {HTMLElement} */ (target).dataset.insert;
    if (expression === undefined) return;
    const end = template.value.length;
    template.setRangeText(`{${expression}}`, template.selectionStart ?? end, template.selectionEnd ?? end, "end");
    template.focus();
    refresh();
  });

  // A shadow root keeps the page's styles out of the mail.
  panel.addEventListener("htmx:afterSettle", () => {
    const holder = panel.querySelector("#mail");
    const mail = holder?.querySelector("template")?.content;
    if (!holder || !mail || holder.shadowRoot) return;
    const root = holder.attachShadow({ mode: "open" });
    root.append(mail);
    for (const element of /** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll("[data-style]"))) {
      element.style.cssText = element.dataset.style ?? "";
    }
  });

  section.addEventListener("toggle", refresh);
  for (const type of ["input", "change"]) section.closest("form")?.addEventListener(type, refresh);
  document.getElementById("conditions")?.addEventListener("htmx:afterSwap", refresh);
  refresh();
})();

// @ts-check
// The editor's templates: a click inserts a field, and the message is previewed after each edit.
"use strict";

{
  // Restoring a draft replaces the form's contents, so all listeners are on the form.
  const form = /** @type {HTMLFormElement} */ (document.getElementById("editor"));
  /** The name of the template that last had the focus. */
  let focused = "subject";
  let timer = 0;

  const refresh = () => {
    clearTimeout(timer);
    if (form.querySelector("#message[open]")) timer = setTimeout(() => /** @type {any} */ (window).htmx.trigger("#message-preview", "refresh"), 300);
  };

  form.addEventListener("focusin", ({ target }) => {
    const control = /** @type {HTMLInputElement} */ (target);
    if (control.matches("#message :is(input, textarea)")) focused = control.name;
  });

  // A new preview replaces the fields' buttons, which would lose a click that has begun on one.
  form.addEventListener("mousedown", (event) => {
    if (!(/** @type {HTMLElement} */ (event.target).matches("[data-insert]"))) return;
    // The template keeps the focus, and so sends no "change".
    event.preventDefault();
    clearTimeout(timer);
    /** @type {any} */ (window).htmx.trigger("#message-preview", "htmx:abort");
  });

  form.addEventListener("click", ({ target }) => {
    const expression = /** @type {HTMLElement} */ (target).dataset.insert;
    if (expression === undefined) return;
    const template = /** @type {HTMLInputElement} */ (form.elements.namedItem(focused));
    const end = template.value.length;
    template.setRangeText(`{${expression}}`, template.selectionStart ?? end, template.selectionEnd ?? end, "end");
    template.focus();
    template.dispatchEvent(new Event("input", { bubbles: true }));
  });

  // A shadow root keeps the page's styles out of the mail.
  form.addEventListener("htmx:afterSettle", () => {
    const holder = form.querySelector("#mail");
    const mail = holder?.querySelector("template")?.content;
    if (!holder || !mail || holder.shadowRoot) return;
    const root = holder.attachShadow({ mode: "open" });
    root.append(mail);
    for (const element of /** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll("[data-style]"))) {
      element.style.cssText = element.dataset.style ?? "";
    }
  });

  for (const type of ["input", "change", "toggle"]) form.addEventListener(type, refresh, { capture: true });
  form.addEventListener("htmx:afterSwap", ({ target }) => /** @type {Element} */ (target).matches("#conditions, #editor-body") && refresh());
  refresh();
}

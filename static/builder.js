// @ts-check
// The subscription pages. The server renders the conditions, the XPath and the preview. This script
// requests them after edits, and discards a response that would undo newer input.
"use strict";

/** @type {{ajax: Function, trigger: Function}} */
const hx = /** @type {any} */ (window).htmx;

/** The debounce delay for typing, in milliseconds. */
const DEBOUNCE_DELAY = 200;

/** @param {HTMLFormElement} form */
function startEditor(form) {
  /** @type {(selector: string) => HTMLInputElement} */
  const find = (selector) => /** @type {HTMLInputElement} */ (form.querySelector(selector));
  const [conditions, preview, xpath] = [find("#conditions"), find("#preview"), find("#xpath")];
  /** Which was edited last, and so applies: "conditions" or "xpath". */
  const edited = find("[name=edited]");
  let edits = 0;
  let isStale = () => false;
  let rebuilds = Promise.resolve();
  let timer = 0;
  /** @type {EventTarget | null} The control that has keyboard input. */
  let keyboardTarget = null;
  /** @type {EventTarget | null} A field menu whose change is applied when it loses the focus. */
  let pendingMenu = null;

  const refresh = () => hx.trigger(preview, "refresh");

  /** @param {() => void} work */
  function debounce(work) {
    clearTimeout(timer);
    timer = setTimeout(work, DEBOUNCE_DELAY);
  }

  /** @param {string} action */
  function rebuild(action) {
    pendingMenu = null;
    rebuilds = rebuilds.then(async () => {
      conditions.setAttribute("data-busy", "");
      do {
        const editsThen = edits;
        isStale = () => edits !== editsThen;
        const request = { source: conditions, target: conditions, values: { do: action } };
        await hx.ajax("POST", `${rootUrl()}subscriptions/conditions`, request).catch(() => {});
      } while (isStale());
      conditions.removeAttribute("data-busy");
      const focus = conditions.firstElementChild?.getAttribute("data-focus");
      if (focus) document.getElementById(focus)?.focus();
      refresh();
    });
  }

  /** A list of values always ends in an empty input. @param {HTMLInputElement} box */
  function extendList(box) {
    if (!box.matches(".several > :last-of-type") || !box.value) return;
    const free = /** @type {HTMLInputElement} */ (box.cloneNode());
    free.value = "";
    box.after(free);
  }

  /** @param {HTMLElement} chip */
  function takeSample(chip) {
    const boxes = [...(chip.closest(".condition")?.querySelectorAll("input[name=value]") ?? [])]
      .map((box) => /** @type {HTMLInputElement} */ (box));
    const box = boxes.find((box) => !box.value) ?? boxes[boxes.length - 1];
    box.value = chip.dataset.sample ?? "";
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  form.addEventListener("input", (event) => {
    const control = /** @type {HTMLInputElement} */ (event.target);
    if (conditions.contains(control)) {
      edits += 1;
      edited.value = "conditions";
      extendList(control);
      if (control.matches("[name=value], [name=unit], [name=ignores_case]")) debounce(refresh);
    } else if (control === xpath || control.closest("#dialect")) {
      edits += 1;
      if (control === xpath) edited.value = "xpath";
      debounce(() => rebuild(""));
    } else if (!control.matches("[name=type], [name=channel]")) {
      return;
    }
    document.getElementById("objection")?.remove();
  });

  form.addEventListener("change", (event) => {
    const control = /** @type {HTMLInputElement} */ (event.target);
    if (control.name === "type") return rebuild("retype");
    if (control.name === "source") return refresh();
    if (!control.matches("#conditions select")) return;
    edited.value = "conditions";
    // Arrow keys change a closed menu at each step, and a new field can move its whole condition.
    if (control.name === "field" && control === keyboardTarget) pendingMenu = control;
    else if (control.matches("[name=field], [name=test]")) rebuild("");
    else refresh();
  });

  form.addEventListener("pointerdown", () => (keyboardTarget = null));
  form.addEventListener("keydown", (event) => {
    keyboardTarget = event.key === "Enter" ? null : event.target;
    if (event.key === "Enter" && event.target === pendingMenu) {
      event.preventDefault();
      rebuild("");
    }
  });
  form.addEventListener("focusout", (event) => event.target === pendingMenu && rebuild(""));

  form.addEventListener("click", (event) => {
    const button = /** @type {Element} */ (event.target).closest("button");
    if (button?.dataset.sample !== undefined) takeSample(button);
    if (button?.matches(".samples > .link")) button.parentElement?.classList.add("all");
    if (button?.dataset.do === undefined) return;
    // If the builder can't show the expression, a click on a field must not discard the XPath.
    if (!conditions.querySelector(".clause") && button.dataset.do !== "clear") return xpath.focus();
    edited.value = "conditions";
    document.getElementById("objection")?.remove();
    rebuild(button.dataset.do);
  });

  conditions.addEventListener("htmx:beforeSwap", (event) => isStale() && event.preventDefault());

  preview.addEventListener("htmx:afterSwap", () => {
    const answer = /** @type {HTMLElement} */ (preview.firstElementChild).dataset;
    if (edited.value === "conditions") xpath.value = answer.xpath ?? xpath.value;
    find("#name").placeholder = answer.name ?? "";
    const [spoken, headline] = [find("#spoken"), find("#preview .headline")?.innerText];
    if (!preview.querySelector("progress") && spoken.textContent !== headline) spoken.textContent = headline;
  });
}

/** Sends the file's bytes as they are, for the server to decode. @param {HTMLFormElement} form */
function startImport(form) {
  const [alert, button] = [form.querySelector("p[role=alert]"), form.querySelector("button")];
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button?.setAttribute("aria-busy", "true");
    const body = new FormData(form).get("file");
    const answer = await fetch(form.action, { method: "POST", body, redirect: "manual" }).catch(() => null);
    if (answer?.type === "opaqueredirect") return location.assign(`${rootUrl()}subscriptions`);
    button?.removeAttribute("aria-busy");
    const problem = await answer?.json().catch(() => null);
    alert?.replaceChildren(`The import failed: ${problem?.detail ?? "Pathbell did not take the file"}`);
    alert?.removeAttribute("hidden");
  });
}

document.querySelectorAll("form").forEach((form) => {
  if (form.getAttribute("id") === "editor") startEditor(form);
  if (form.getAttribute("id") === "import") startImport(form);
});

// @ts-check
// The subscription pages. The server renders the conditions, the XPath and the preview. This script
// requests them after edits, and discards a response that would undo newer input.
"use strict";

/** @type {{ajax: Function, swap: Function, trigger: Function}} */
const hx = /** @type {any} */ (window).htmx;

/** The debounce delay for typing, in milliseconds. */
const DEBOUNCE_DELAY = 200;
/** How long browsers keep the letters that were typed into a menu, in milliseconds. */
const TYPE_AHEAD_DELAY = 1000;

/** @param {HTMLFormElement} form */
function startEditor(form) {
  /** @type {(selector: string) => HTMLInputElement} */
  const find = (selector) => /** @type {HTMLInputElement} */ (form.querySelector(selector));
  // Restoring a draft replaces the form's contents, so its parts are looked up at each use.
  /** Records which was edited last, and so is saved. @param {"conditions" | "xpath"} part */
  const setEdited = (part) => (find("[name=edited]").value = part);
  let edits = 0;
  let isStale = () => false;
  let rebuilds = Promise.resolve();
  let timer = 0;
  /** @type {EventTarget | null} The control that has keyboard input. */
  let keyboardTarget = null;
  /** @type {EventTarget | null} A menu whose change is applied on Enter, or when it loses the focus. */
  let pendingMenu = null;

  const refresh = () => hx.trigger("#preview", "refresh");

  /** @param {() => void} work */
  function debounce(work, delay = DEBOUNCE_DELAY) {
    clearTimeout(timer);
    timer = setTimeout(work, delay);
  }

  /** @param {string} action */
  function rebuild(action) {
    pendingMenu = null;
    rebuilds = rebuilds.then(async () => {
      const conditions = find("#conditions");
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

  /** Sets a control as if the user had typed it. @param {HTMLInputElement} box @param {string} value */
  function type(box, value) {
    box.value = value;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** @param {Element | null} row @returns {HTMLInputElement[]} */
  const boxesOf = (row) => /** @type {HTMLInputElement[]} */ ([...(row?.querySelectorAll("input[name=value]") ?? [])]);

  /** @param {HTMLElement} chip */
  function takeSample(chip) {
    const boxes = boxesOf(chip.closest(".condition"));
    type(boxes.find((box) => !box.value) ?? boxes[boxes.length - 1], chip.dataset.sample ?? "");
  }

  /** Replaces a questioned value with the likely one. @param {DOMStringMap} offer */
  function takeOffer({ row, typed, likely }) {
    const box = boxesOf(find(`#row${row}`)).find((box) => box.value === typed);
    if (!box) return;
    type(box, likely ?? "");
    box.focus();
  }

  /** Keeps the expression that "Start over" replaces. Empty hides the offer to undo. @param {string} xpath */
  function offerUndo(xpath) {
    find("[name=replaced_xpath]").value = xpath;
    find("#undo").hidden = !xpath;
  }

  function focusXPath() {
    find("#expression").setAttribute("open", "");
    find("#xpath").focus();
  }

  /** The page as the server shows it for these values. @param {any} pairs @returns {Promise<Document | undefined>} */
  async function pageFor(pairs) {
    const body = new URLSearchParams([...pairs, ["do", "show"]].filter(([name]) => !name.startsWith("_")));
    const answer = await fetch(form.action, { method: "POST", body, headers: { "hx-request": "true" } }).catch(() => null);
    if (answer?.ok) return new DOMParser().parseFromString(await answer.text(), "text/html");
  }

  /** @param {Document} page @param {string} selector */
  const swapIn = (page, selector) => hx.swap(find(selector), page.querySelector(selector)?.outerHTML, { swapStyle: "outerHTML" });

  form.addEventListener("draft:restore", async (event) => {
    event.preventDefault();
    form.inert = true;
    const page = await pageFor(/** @type {CustomEvent} */ (event).detail.pairs);
    if (page) swapIn(page, "#editor-body");
    form.inert = false;
  });

  // A channel may have been added or deleted in another tab.
  async function updateChannels() {
    if (document.hidden || form.inert) return;
    const page = await pageFor(new FormData(form));
    /** @param {ParentNode} root */
    const listed = (root) => [...root.querySelectorAll("#channels label")].map((label) => label.textContent).join();
    if (!page || listed(page) === listed(form)) return;
    for (const selector of ["#channels", "#escalation", "#incident-fields"]) swapIn(page, selector);
  }
  window.addEventListener("focus", updateChannels);
  document.addEventListener("visibilitychange", updateChannels);

  form.addEventListener("input", (event) => {
    const control = /** @type {HTMLInputElement} */ (event.target);
    if (control.closest("#conditions")) {
      edits += 1;
      setEdited("conditions");
      extendList(control);
      if (control.matches("[name=value], [name=unit], [name=ignores_case]")) debounce(refresh);
    } else if (control.closest("#expression")) {
      edits += 1;
      if (control.id === "xpath") setEdited("xpath");
      debounce(() => rebuild(""));
    }
    // "Save anyway" holds only for the values that were asked about.
    document.getElementById("objection")?.remove();
  });

  form.addEventListener("change", (event) => {
    const control = /** @type {HTMLInputElement} */ (event.target);
    if (control.name === "type") return rebuild("retype");
    if (control.name === "source") return refresh();
    if (!control.matches("#conditions select")) return;
    setEdited("conditions");
    if (!control.matches("[name=field], [name=test]")) return refresh();
    // Each key changes a closed menu. Rebuilding at once would forget the letters typed so far, drop
    // the value on the way past a test that takes none, and move a condition with its field.
    if (control === keyboardTarget) pendingMenu = control;
    else rebuild("");
  });

  form.addEventListener("pointerdown", () => (keyboardTarget = null));
  form.addEventListener("keydown", (event) => {
    keyboardTarget = event.key === "Enter" ? null : event.target;
    if (event.key === "Enter" && event.target === pendingMenu) {
      event.preventDefault();
      rebuild("");
    }
  });
  // A new test may need other inputs, which should be there for Tab to reach.
  form.addEventListener("keyup", ({ target }) => {
    if (target !== pendingMenu || /** @type {HTMLSelectElement} */ (target).name !== "test") return;
    debounce(() => target === pendingMenu && rebuild(""), TYPE_AHEAD_DELAY);
  });
  form.addEventListener("focusout", (event) => event.target === pendingMenu && rebuild(""));

  form.addEventListener("click", (event) => {
    const button = /** @type {Element} */ (event.target).closest("button");
    if (button?.dataset.sample !== undefined) takeSample(button);
    if (button?.matches(".samples > .link")) button.parentElement?.classList.add("all");
    if (button?.dataset.likely !== undefined) takeOffer(button.dataset);
    if (button?.matches("#undo button")) {
      type(find("#xpath"), find("[name=replaced_xpath]").value);
      offerUndo("");
      focusXPath();
    }
    if (button?.dataset.do === undefined) return;
    if (button.dataset.do === "clear") offerUndo(find("#xpath").value);
    // If the builder can't show the expression, a click on a field must not discard the XPath.
    else if (!find("#conditions .clause")) return focusXPath();
    setEdited("conditions");
    document.getElementById("objection")?.remove();
    rebuild(button.dataset.do);
  });

  form.addEventListener("htmx:beforeSwap", (event) => event.target === find("#conditions") && isStale() && event.preventDefault());

  form.addEventListener("htmx:afterSwap", (event) => {
    const preview = find("#preview");
    if (event.target !== preview) return;
    const answer = /** @type {HTMLElement} */ (preview.firstElementChild).dataset;
    if (find("[name=edited]").value === "conditions") find("#xpath").value = answer.xpath ?? find("#xpath").value;
    find("#name").placeholder = answer.name ?? "";
    for (const place of form.querySelectorAll(".condition > .question")) {
      const question = preview.querySelector(`template[data-row="${place.parentElement?.id.slice("row".length)}"]`)?.innerHTML ?? "";
      // The preview repeats itself, which must not take the focus from the question's button.
      if (place.innerHTML !== question) place.innerHTML = question;
    }
    const [spoken, headline] = [find("#spoken"), (find("#preview .unfinished") ?? find("#preview .headline"))?.innerText];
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

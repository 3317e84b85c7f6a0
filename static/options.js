// @ts-check
// The editor's options: only those that apply are shown, and only those are sent.
"use strict";

{
  const editor = /** @type {HTMLFormElement} */ (document.getElementById("editor"));

  /** @param {string} name @returns {string} */
  const chosen = (name) => /** @type {HTMLInputElement | null} */ (editor.elements.namedItem(name))?.value ?? "";

  /** @param {string} selector @param {(element: HTMLElement) => boolean} applies */
  const showIf = (selector, applies) => {
    for (const element of /** @type {NodeListOf<HTMLElement>} */ (editor.querySelectorAll(selector))) {
      element.hidden = !applies(element);
      element.querySelectorAll(":scope > input").forEach((input) => input.toggleAttribute("disabled", element.hidden));
    }
  };

  const update = () => {
    const side = editor.querySelector("#preview > [data-recovers]")?.getAttribute("data-recovers");
    editor.querySelector("#margin > span")?.replaceChildren(side || "past");
    showIf("#margin", () => chosen("recovery") === "value" && (side !== "" || chosen("margin") !== ""));
    showIf("[name=restore_when]", () => chosen("recovery") === "custom");
    showIf("#escalation", () => chosen("escalate_after") !== "");
    showIf("#digest", () => chosen("frequency") === "daily");
    showIf("[data-team]", (label) => label.dataset.team === chosen("team"));
    // A change is told once, so it has no wait, no reminder and no end.
    showIf(".lasting", () => !editor.querySelector("#preview > [data-changes]") || chosen("hold") !== "0s");
    showIf("#sources [data-type]", (label) => ["", label.dataset.type].includes(chosen("type")));
    showIf("#sources", (choice) => choice.querySelectorAll("input:enabled").length > 1 || Boolean(choice.querySelector("input:enabled:checked")));
  };

  // Capturing runs this before the builder posts the form.
  editor.addEventListener("change", ({ target }) => {
    if (target === editor.elements.namedItem("team")) {
      const boxes = /** @type {HTMLInputElement[]} */ ([...editor.querySelectorAll(`[data-team="${chosen("team")}"] > [name=channel]`)]);
      if (!boxes.some((box) => box.checked)) boxes.forEach((box) => (box.checked = box.hasAttribute("data-default")));
    }
    update();
  }, { capture: true });
  editor.addEventListener("htmx:afterSwap", update);
  update();
}

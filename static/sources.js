// @ts-check
// The editor's choice of sources: those of the chosen type, if there is a choice to make.
"use strict";

{
  const choice = /** @type {HTMLFieldSetElement} */ (document.getElementById("sources"));
  const form = /** @type {HTMLFormElement} */ (choice.form);
  const boxes = [...choice.querySelectorAll("input")];

  const update = () => {
    const type = new FormData(form).get("type");
    for (const box of boxes) {
      const label = /** @type {HTMLElement} */ (box.parentElement);
      box.disabled = label.hidden = Boolean(type && label.dataset.type && label.dataset.type !== type);
    }
    const offered = boxes.filter((box) => !box.disabled);
    choice.hidden = offered.length < 2 && !offered.some((box) => box.checked);
  };
  // Capturing runs this before the builder posts the form.
  form.addEventListener("change", update, { capture: true });
  update();
}

// Keeps what is typed into a form until the server has accepted it, so that it survives an error, a
// reload, Back and a new sign-in. A draft is in the tab's sessionStorage, and belongs to one user.
//
// data-secret keeps a control out of the draft. data-draft on a form names it among those with the
// same action, or is "off". A form whose controls depend on its values can cancel the event
// "draft:restore", and restore itself from `detail.pairs`. data-partial marks a menu whose options
// are loaded later, so that it takes back a value that it does not list yet. data-replaces on a form
// names the action of the form that led to it, whose draft is removed once this one is sent.
"use strict";

/**
 * @typedef {[string, string][]} Pairs
 * @typedef {object} Draft
 * @property {string} key
 * @property {string} version The version to send, which is newer after a refusal as outdated.
 * @property {string} firstVersion The page's version when the draft began.
 * @property {Pairs} pairs
 * @property {string[]} changed
 */

document.addEventListener("DOMContentLoaded", () => {
  const { user, sentKey, version } = document.body.dataset;
  if (!user) return;
  const prefix = `draft ${user} `;

  /** Each form's name in the storage, and its values as served. @type {WeakMap<HTMLFormElement, {name: string, served: Pairs, isEdited: boolean}>} */
  const forms = new WeakMap();

  /** @param {string} name @returns {Draft | null} */
  const load = (name) => JSON.parse(sessionStorage.getItem(name));
  const draftNames = () => Object.keys(sessionStorage).filter((name) => name.startsWith("draft "));

  const SECRETS_IN_URL = [
    /\?/, // A query.
    /:\/\/[^/]*:.*@/, // A password.
    /:\/\/[^/:[,]*:\d*[^\d/,]/, // A password that is still being typed, since it is no port.
    /\b(https?|nats|tls):\/\/[^/]*@/i, // A token in place of a user's name.
  ];

  /** @param {HTMLInputElement} control @returns {boolean} */
  function isSecret(control) {
    const isUrlWithSecret = control.name === "url" && SECRETS_IN_URL.some((pattern) => pattern.test(control.value));
    return isUrlWithSecret || control.matches("[type=password], [type=url], [type=file], [data-secret]");
  }

  /** @param {HTMLFormElement} form @returns {HTMLInputElement[]} */
  const controlsOf = (form) =>
    [...form.elements].filter((control) => control.matches("input, select, textarea") && /^[^_]/.test(control.name));

  /** @param {HTMLInputElement} control */
  const isChoice = (control) => control.matches("[type=checkbox], [type=radio]");

  /** @param {HTMLFormElement} form @returns {Pairs} */
  const pairsOf = (form) =>
    controlsOf(form)
      .filter((control) => !control.disabled && (control.checked || !isChoice(control)))
      .map((control) => [control.name, isSecret(control) ? "" : control.value]);

  /** @param {Pairs} pairs @param {string} name @returns {string[]} */
  const valuesOf = (pairs, name) => pairs.filter((pair) => pair[0] === name).map((pair) => pair[1]);

  /** The names whose values differ. @param {Pairs} one @param {Pairs} other @returns {string[]} */
  const differences = (one, other) =>
    [...new Set([...one, ...other].map(([name]) => name))]
      .filter((name) => JSON.stringify(valuesOf(one, name)) !== JSON.stringify(valuesOf(other, name)));

  /** @param {HTMLFormElement} form */
  function save(form) {
    const state = forms.get(form);
    if (!state?.isEdited) return;
    const pairs = pairsOf(form);
    const earlier = load(state.name);
    const changed = [...new Set([...(earlier?.changed ?? []), ...differences(state.served, pairs)])];
    const [key, version] = [form.elements._key.value, form.elements._version.value];
    const firstVersion = earlier?.firstVersion ?? version;
    if (changed.length) sessionStorage.setItem(state.name, JSON.stringify({ key, version, firstVersion, pairs, changed }));
  }

  /** @param {HTMLFormElement} form */
  function discard(form) {
    const state = forms.get(form);
    if (!state) return;
    state.isEdited = false;
    sessionStorage.removeItem(state.name);
  }

  /** Removes the draft that the server has just accepted, and those of other users. */
  function removeObsolete() {
    const accepted = document.cookie.match(/pathbell_accepted=(\w+)/)?.[1];
    for (const form of document.forms) if (form.elements._key?.value === accepted) discard(form);
    for (const name of draftNames()) {
      if (!name.startsWith(prefix) || load(name).key === accepted) sessionStorage.removeItem(name);
    }
  }

  /** Sets only what the user changed, so the rest shows the newest version. @param {HTMLFormElement} form @param {Draft} draft */
  async function fillIn(form, { pairs, changed }) {
    // A partial menu's change sends the whole form to the server, so it comes last.
    const isPartial = (name) => controlsOf(form).some((control) => control.name === name && control.matches("[data-partial]"));
    for (const name of [...changed.filter((name) => !isPartial(name)), ...changed.filter(isPartial)]) {
      const values = valuesOf(pairs, name);
      const named = () => controlsOf(form).filter((control) => control.name === name);
      const addRow = form.querySelector(`[data-adds="${CSS.escape(name.split(".")[0])}"]`);
      for (let count = named().length; addRow && count < values.length; count += 1) {
        await htmx.ajax("GET", addRow.getAttribute("hx-get"), { source: addRow });
      }
      named().forEach((control, index) => {
        const [property, value] = isChoice(control) ? ["checked", values.includes(control.value)] : ["value", values[index] ?? ""];
        const isMissingOption = control.options && ![...control.options].some((option) => option.value === value);
        const isOmittedSecret = isSecret(control) && !value;
        if (control.type === "hidden" || isOmittedSecret || control[property] === value) return;
        if (isMissingOption && !control.matches("[data-partial]")) return;
        if (isMissingOption) control.add(new Option(value, value));
        control[property] = value;
        control.closest("details")?.setAttribute("open", "");
        for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
      });
    }
  }

  /** Starts to keep a form's draft. @param {HTMLFormElement} form @returns {boolean} Whether one is restored. */
  function watch(form) {
    if (forms.has(form) || !form.elements._key || form.dataset.draft === "off") return false;
    const action = form.getAttribute("action");
    const position = [...document.forms].filter((other) => other.getAttribute("action") === action).indexOf(form);
    const name = `${prefix}${location.pathname}${location.search} ${action} ${form.dataset.draft ?? position}`;
    const [served, draft] = [pairsOf(form), load(name)];
    forms.set(form, { name, served, isEdited: false });
    if (!draft) return false;
    form.elements._key.value = draft.key;
    form.elements._version.value = draft.version;
    if (!differences(served, draft.pairs).some((name) => draft.changed.includes(name))) return false;
    const event = new CustomEvent("draft:restore", { cancelable: true, detail: { pairs: draft.pairs } });
    if (form.dispatchEvent(event)) fillIn(form, draft);
    // On "draft:restore", the builder restores its untouched values too, and those may be outdated.
    else if (draft.key !== sentKey) form.elements._version.value = draft.firstVersion;
    return draft.key !== sentKey;
  }

  for (const type of ["input", "change", "click", "submit"]) {
    document.addEventListener(type, (/** @type {Event} */ { target }) => {
      const form = target.form ?? target.closest("form");
      if (!forms.has(form) || (type === "click" && !target.closest("button, .actions a"))) return;
      if (target.closest("a")) return discard(form);
      forms.get(form).isEdited = true;
      save(form);
    });
  }
  document.addEventListener("submit", ({ target }) => {
    const { replaces } = target.dataset;
    for (const name of draftNames()) if (replaces && name.includes(` ${replaces} `)) sessionStorage.removeItem(name);
  });
  document.addEventListener("reset", (event) => discard(event.target));
  document.addEventListener("htmx:afterRequest", removeObsolete, true);
  document.addEventListener("htmx:afterSettle", () => {
    for (const form of document.forms) watch(form) || save(form);
  });
  window.addEventListener("pageshow", removeObsolete);
  document.getElementById("sign-out").addEventListener("submit", () => {
    for (const name of draftNames()) sessionStorage.removeItem(name);
  });

  removeObsolete();
  // The draft of a refused form takes the response's version. After the error page it also takes a
  // new key, because the server refuses a key whose first submission was cut off by a crash.
  const key = document.getElementById("detail") ? newFormKey() : sentKey;
  for (const name of draftNames()) {
    if (load(name).key === sentKey) sessionStorage.setItem(name, JSON.stringify({ ...load(name), key, version }));
  }
  const restored = [...document.forms].filter(watch);
  const note = document.getElementById("restored");
  note.hidden = !restored.length;
  note.querySelector("button").addEventListener("click", () => {
    restored.forEach(discard);
    location.reload();
  });
});

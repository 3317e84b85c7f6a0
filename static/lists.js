// Keeps the user's place in a list: its search on the way back, and the focus after "Show more".
"use strict";

{
  const { user } = document.body.dataset;
  /** @param {string} path */
  const storageName = (path) => `list ${user} ${path}`;
  // A page without a search leaves no entry, since the path of a mailed link is a secret.
  addEventListener("pagehide", () => {
    if (user && location.search) sessionStorage.setItem(storageName(location.pathname), location.search);
    else sessionStorage.removeItem(storageName(location.pathname));
  });

  // A detail page's link to its list leads to the search and the page that the user came from.
  const back = /** @type {HTMLAnchorElement | null} */ (document.querySelector("a.back"));
  const cameFrom = back && document.referrer ? new URL(document.referrer).pathname : "";
  const search = back && sessionStorage.getItem(storageName(back.pathname));
  if (search && [back.pathname, location.pathname].includes(cameFrom)) {
    // A live page replaces its link, so the address is set when it is followed.
    document.addEventListener("click", (/** @type {MouseEvent} */ { target }) => {
      const link = target.closest("a.back, a[data-back]");
      if (link) link.search = search;
    });
    // The server passes a form's search on to the list that it redirects to.
    document.addEventListener("submit", (/** @type {SubmitEvent} */ { target: form }) => {
      if (form.matches("[data-back]")) form.setAttribute("action", form.getAttribute("action").split("?")[0] + search);
    });
  }

  /** The last row before the "Show more" that has the focus. @type {Element | null} */
  let lastRow = null;

  document.addEventListener("htmx:beforeSwap", (/** @type {CustomEvent} */ { detail: { target } }) => {
    if (target.matches(".more") && target.contains(document.activeElement)) lastRow = target.previousElementSibling;
  });

  document.addEventListener("htmx:afterSettle", () => {
    // A long search may take further requests to find the next row.
    const control = lastRow?.nextElementSibling?.querySelector("a[href], button");
    if (!control && lastRow?.nextElementSibling) return;
    if (document.activeElement === document.body) (control ?? lastRow?.querySelector("a[href]"))?.focus();
    lastRow = null;
  });
}

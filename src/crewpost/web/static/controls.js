// Dialogs, the search field, and the keys that work on every page.

import { refresh } from "./live.js";

const TYPING_MILLISECONDS = 200;

let typingTimer;

export function startControls() {
  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-opens]");
    if (opener) document.getElementById(opener.dataset.opens).showModal();
    if (target.matches("[data-closes]")) target.closest("dialog").close();
    if (!target.closest(".menu")) closeMenu();
  });
  document.addEventListener("keydown", onKey);
  document.addEventListener("input", ({ target }) => {
    if (!target.form?.matches("[data-filter]")) return;
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => search(target.form), TYPING_MILLISECONDS);
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-filter]")) return;
    event.preventDefault();
    search(event.target);
  });
  document.addEventListener("connected", () => {
    document.querySelector("[data-filter] output")?.replaceChildren();
  });
}

function onKey(event) {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey;
  if (key === "Escape") closeMenu();
  if (key === "/" && !hasModifier && !target.matches("input, textarea, select")) {
    const field = document.querySelector("[data-filter] input");
    if (field) event.preventDefault();
    field?.focus();
  }
  if (key === "Enter" && hasModifier && !event.isComposing) {
    // A request has no default answer.
    target.form?.querySelector("[data-default]")?.click();
  }
}

function closeMenu() {
  document.querySelector(".menu[open]")?.removeAttribute("open");
}

async function search(form) {
  const address = new URL(location.href);
  address.searchParams.set("search", form.elements.search.value);
  address.searchParams.delete("page");
  history.replaceState(null, "", address);
  const output = form.querySelector("output");
  try {
    await refresh();
    output.textContent = "";
  } catch (failure) {
    output.textContent = `Nothing was searched. ${failure.message}`;
  }
}

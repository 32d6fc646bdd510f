// Parts of a page that are fetched by themselves: when they can be seen, and when they are outdated.

import { accumulate, morphChildren, update } from "./morph.js";
import { tell } from "./notices.js";
import { RETRY_MILLISECONDS, requestFragment } from "./server.js";

const REST_FACTOR = 4;

const loading = new WeakSet();

export function startFragments() {
  document.addEventListener("updated", loadOutdated);
  document.addEventListener("toggle", loadOutdated, { capture: true });
  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-more]")) loadMore(target);
  });
}

function loadOutdated() {
  for (const holder of document.querySelectorAll("[data-source]")) {
    const isOutdated = holder.dataset.loaded !== holder.dataset.version;
    if (isOutdated && !loading.has(holder) && !holder.closest("details:not([open])")) load(holder);
  }
}

async function load(holder) {
  const { source, version } = holder.dataset;
  const began = Date.now();
  let rest = RETRY_MILLISECONDS;
  loading.add(holder);
  try {
    const content = await requestFragment(source);
    holder.dataset.loaded = version;
    update(() => morphChildren(holder, content));
    // A part that takes long to make is fetched less often.
    rest = REST_FACTOR * (Date.now() - began);
  } catch (failure) {
    if (holder.dataset.loaded === undefined) showFailure(holder, failure);
  }
  await new Promise((resolve) => setTimeout(resolve, rest));
  loading.delete(holder);
  loadOutdated();
}

function showFailure(holder, failure) {
  const words = document.createElement("p");
  words.className = "empty";
  words.textContent = failure.message;
  holder.replaceChildren(words);
}

/** Adds the next page of a list in place of the button that asks for it. */
async function loadMore(button) {
  if (loading.has(button)) return;
  loading.add(button);
  try {
    const content = await requestFragment(button.dataset.more);
    const item = button.closest("li");
    const list = item.parentElement;
    const neighbour = document.getElementById(item.dataset.continues);
    const top = neighbour.getBoundingClientRect().top;
    update(() => {
      item.remove();
      accumulate(list, content.querySelector("[data-accumulates]") ?? document.createElement("ol"));
    });
    window.scrollBy(0, neighbour.getBoundingClientRect().top - top);
    neighbour.tabIndex = -1;
    neighbour.focus({ preventScroll: true });
  } catch (failure) {
    tell(failure.message, { isFailure: true });
  } finally {
    loading.delete(button);
  }
}

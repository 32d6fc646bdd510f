// Loads the page again if one of its scripts or style sheets did not arrive.
//
// A browser never asks twice for a module, and Chromium drops every request that is under way when
// the machine's network changes, as it does when a container or a VPN starts. This script is part
// of the document itself, so it cannot be lost in the same way.
{
  const PAUSE_MILLISECONDS = 1_000;
  const missing = new Set();

  async function reloadOnceServed() {
    const banner = document.getElementById("stale");
    if (banner) {
      banner.textContent = "A part of this page did not load. The page is trying again.";
      banner.hidden = false;
    }
    const answers = await Promise.all([...missing].map((file) => fetch(file).catch(() => null)));
    if (answers.every((answer) => answer?.ok)) {
      location.reload();
    } else {
      setTimeout(reloadOnceServed, PAUSE_MILLISECONDS);
    }
  }

  function noteFailure({ target }) {
    if (!target.matches?.("script, link[rel=stylesheet], link[rel=modulepreload]")) return;
    if (!missing.size) setTimeout(reloadOnceServed, PAUSE_MILLISECONDS);
    missing.add(target.src ?? target.href);
  }

  window.addEventListener("error", noteFailure, { capture: true });
}

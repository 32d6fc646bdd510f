// A button that has just appeared or moved must not take a click that was meant for another.

import { tell } from "./notices.js";

const SETTLE_MILLISECONDS = 500;

const timers = new WeakMap();
let places = new Map();

export function startSettling() {
  document.addEventListener("updating", () => {
    places = new Map(buttons().map((button) => [button, placeOf(button)]));
  });
  document.addEventListener("updated", () => {
    buttons()
      .filter((button) => places.get(button) !== placeOf(button))
      .forEach(holdBack);
  });
  document.addEventListener("click", (event) => {
    // A key presses the button that has the focus, wherever that button has moved.
    const isByPointer = event.detail > 0;
    if (isByPointer && event.target.closest("[data-settles][aria-disabled]")) {
      event.preventDefault();
      tell("The page moved just as you clicked, so nothing was done.");
    }
  });
}

function buttons() {
  return [...document.querySelectorAll("[data-settles]")];
}

function placeOf(button) {
  return Math.round(button.getBoundingClientRect().top);
}

function holdBack(button) {
  button.ariaDisabled = "true";
  clearTimeout(timers.get(button));
  timers.set(
    button,
    setTimeout(() => (button.ariaDisabled = null), SETTLE_MILLISECONDS),
  );
}

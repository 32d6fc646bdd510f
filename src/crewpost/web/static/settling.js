// A button that has just appeared or moved must not take a click that was meant for another.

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

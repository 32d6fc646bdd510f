// Raises a notification of the browser for each new thing that needs the user.

import { tell } from "./notices.js";

const CHOICE = "crewpost notifications";

let known = null;

export function startNotifications() {
  document.addEventListener("updated", () => {
    showChoice();
    announceNews();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.closest("#notify")) toggle();
  });
}

function isOn() {
  return window.Notification?.permission === "granted" && localStorage.getItem(CHOICE) === "on";
}

function showChoice() {
  const button = document.getElementById("notify");
  if (!button) return;
  button.hidden = !window.Notification;
  button.ariaPressed = String(isOn());
}

async function toggle() {
  if (isOn()) {
    localStorage.removeItem(CHOICE);
    tell("Notifications are off.");
  } else if ((await Notification.requestPermission()) === "granted") {
    localStorage.setItem(CHOICE, "on");
    tell("While this page is open in the background, it tells you when something needs you.");
  } else {
    tell("The browser does not allow notifications from this page.", { isFailure: true });
  }
  showChoice();
}

function announceNews() {
  const count = document.getElementById("needs-count");
  if (!count) return;
  const headlines = JSON.parse(count.dataset.headlines);
  const news = Object.keys(headlines).filter((key) => known && !known.has(key));
  known = new Set(Object.keys(headlines));
  if (!news.length || !isOn() || document.hasFocus()) return;

  const team = document.body.dataset.team;
  const body = news.map((key) => headlines[key]).join("\n");
  try {
    // With the same tag, several open pages raise one notification between them.
    const notification = new Notification(`${team} needs you`, { body, tag: `${team} ${news}` });
    notification.addEventListener("click", () => {
      window.focus();
      location.assign(count.href);
    });
  } catch {
    localStorage.removeItem(CHOICE);
    tell("This browser raises no notifications for a page.", { isFailure: true });
  }
}

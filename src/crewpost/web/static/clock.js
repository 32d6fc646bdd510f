// Writes each <time> in the user's own zone, and keeps it current while the page is.

import { isStale } from "./live.js";

const FORMS = {
  ago: (date) => (Date.now() - date < 5_000 ? "just now" : `${span(date)} ago`),
  span,
  clock: (date) => {
    const isToday = date.toDateString() === new Date().toDateString();
    return date.toLocaleString([], {
      dateStyle: isToday ? undefined : "medium",
      timeStyle: "short",
    });
  },
};

export function startClocks() {
  document.addEventListener("updated", writeAll);
  setInterval(() => {
    if (!isStale()) writeAll();
  }, 1_000);
  document.addEventListener("pointerover", ({ target }) => {
    if (target.matches("time")) target.title = new Date(target.dateTime).toLocaleString();
  });
}

function writeAll() {
  for (const time of document.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const words = Number.isNaN(date.getTime()) ? "" : FORMS[time.dataset.form](date);
    if (time.textContent !== words) time.textContent = words;
  }
}

function span(date) {
  const seconds = Math.abs(Date.now() - date) / 1_000;
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 7_200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3_600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

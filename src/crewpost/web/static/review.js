// The user's review of a task: its comments, and sending the task back with them.

import { Comments, placeOf } from "./comments.js";
import { showBoxes, startLineComments } from "./line-comments.js";

const SUMMARY_FIELD = "#send-back textarea";

let comments = null;

export function startReview() {
  startLineComments(store);
  document.addEventListener("updated", () => {
    Comments.ofEveryTask().forEach(forgetDelivered);
    showAll();
  });
  window.addEventListener("storage", showAll);
  document.addEventListener("input", ({ target }) => {
    // The words about the whole task are kept as a comment that has no line.
    if (target.matches(SUMMARY_FIELD)) store({ path: null, text: target.value });
  });
  document.addEventListener("gathering", ({ target, detail: fields }) => {
    if (!target.closest("#send-back")) return;
    fields.comments = onLines().map((each) => {
      return { place: placeOf(each), code: each.code, text: each.text };
    });
  });
  document.addEventListener("sending", ({ target, detail: fields }) => {
    if (!target.closest("#send-back")) return;
    for (const each of comments.all()) comments.put({ ...each, sentAs: fields.key });
  });
}

function store(comment) {
  comments.put({ ...comment, sentAs: undefined });
  showAll();
}

function onLines() {
  const placed = comments.all().filter((each) => each.path);
  return placed.sort(
    (one, other) => one.path.localeCompare(other.path) || one.number - other.number,
  );
}

function showAll() {
  const review = document.getElementById("review");
  if (!review) return;
  comments = new Comments(review.dataset.review);
  const placed = onLines();
  showBoxes(placed);
  showList(placed);
  const count = placed.length === 1 ? "1 comment" : `${placed.length} comments`;
  document.getElementById("review-count").textContent = placed.length ? count : "";
  const field = document.querySelector(SUMMARY_FIELD);
  const summary = comments.all().find((each) => !each.path);
  if (field !== document.activeElement) field.value = summary?.text ?? "";
}

/** A rejection may be refused minutes after it was sent, so comments are kept until it succeeds. */
function forgetDelivered(ofTask) {
  for (const each of ofTask.all()) {
    const operation = document.getElementById(`operation-${each.sentAs}`);
    if (operation?.dataset.progress === "succeeded") ofTask.put({ ...each, text: "" });
  }
}

/** The dialog lists every comment, also one on a line that later work has replaced. */
function showList(placed) {
  const list = document.getElementById("review-comments");
  const shown = JSON.stringify(placed);
  if (list.dataset.shown === shown) return;
  list.dataset.shown = shown;
  list.replaceChildren(...placed.map(listItem));
}

function listItem(comment) {
  const item = document.getElementById("listed-comment").content.firstElementChild.cloneNode(true);
  item.querySelector("b").textContent = placeOf(comment);
  item.querySelector(".words").textContent = comment.text;
  item.querySelector("button").addEventListener("click", () => {
    store({ ...comment, text: "" });
    document.querySelector(SUMMARY_FIELD).focus();
  });
  return item;
}

// Commenting on a diff's lines, and sending the task back with the comments.

import { Comments, idOf, placeOf } from "./comments.js";

const FILE = "[data-commentable] .code";
const MOVES = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };
/** The words about the whole task are kept like a comment that has no line. */
const SUMMARY = { path: null };

let comments = null;

export function startReview() {
  document.addEventListener("updated", () => {
    const review = document.getElementById("review");
    comments = review && new Comments(review.dataset.review);
    if (comments) showAll();
  });
  window.addEventListener("storage", () => comments && showAll());
  document.addEventListener("click", ({ target }) => {
    if (target.matches(`${FILE} .line > i`)) commentOn(target.parentElement);
  });
  document.addEventListener("keydown", (event) => {
    if (event.target.matches(FILE)) walk(event);
  });
  document.addEventListener("input", ({ target }) => {
    if (target.matches("#send-back textarea")) comments.put({ ...SUMMARY, text: target.value });
  });
  document.addEventListener("gathering", ({ target, detail }) => {
    if (!target.closest("#send-back")) return;
    detail.comments = lineComments().map((each) => {
      return { place: placeOf(each), code: each.code, text: each.text };
    });
  });
  document.addEventListener("sending", ({ target, detail }) => {
    if (!target.closest("#send-back")) return;
    comments.all().forEach((each) => comments.put({ ...each, sentAs: detail.key }));
  });
}

function lineComments() {
  const order = (one, other) => one.path.localeCompare(other.path) || one.number - other.number;
  return comments.all().filter((each) => each.path).sort(order);
}

// The cursor

function walk(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const lines = [...event.target.querySelectorAll(".line")];
  const current = event.target.querySelector(".line.cursor");
  if (event.key in MOVES) {
    const next = current ? lines[lines.indexOf(current) + MOVES[event.key]] : lines[0];
    if (!next) return;
    moveCursor(next);
    next.scrollIntoView({ block: "nearest" });
  } else if (event.key === "Enter" || event.key === "c") {
    commentOn(current ?? lines[0]);
  } else {
    return;
  }
  event.preventDefault();
}

function moveCursor(line) {
  line.closest(FILE).querySelector(".cursor")?.classList.remove("cursor");
  line.classList.add("cursor");
}

// The boxes under the lines

function commentOn(line) {
  moveCursor(line);
  const { path, commit } = line.closest(FILE).dataset;
  const [old, fresh, code] = [...line.children].map((cell) => cell.textContent);
  const comment = {
    candidate: line.closest(".comparison").dataset.candidate ?? null,
    commit,
    path,
    side: fresh ? "new" : "old",
    number: Number(fresh || old),
    code,
    text: "",
  };
  const box = line.nextElementSibling?.matches(".comment") ? line.nextElementSibling : addBox(line, comment);
  box.querySelector("textarea").focus();
}

function addBox(line, comment) {
  const box = document.getElementById("comment-box").content.firstElementChild.cloneNode(true);
  const field = box.querySelector("textarea");
  const file = line.closest(FILE);
  box.dataset.comment = idOf(comment);
  field.value = comment.text;
  field.ariaLabel = `Comment on ${placeOf(comment)}`;

  function leave() {
    file.focus({ preventScroll: true });
    showAll();
  }
  function store() {
    comments.put({ ...comment, sentAs: undefined, text: field.value });
    showAll();
  }
  field.addEventListener("input", store);
  field.addEventListener("keydown", ({ key, ctrlKey, metaKey, isComposing }) => {
    if (!isComposing && (key === "Escape" || (key === "Enter" && (ctrlKey || metaKey)))) leave();
  });
  box.querySelector("button").addEventListener("click", () => {
    comments.remove(comment);
    leave();
  });
  line.after(box);
  return box;
}

function lineOf({ candidate, commit, path, side, number }) {
  const file = [...document.querySelectorAll(FILE)].find((each) => {
    const isSameWork = (each.closest(".comparison").dataset.candidate ?? null) === candidate;
    return isSameWork && each.dataset.commit === commit && each.dataset.path === path;
  });
  const cells = file?.querySelectorAll(side === "old" ? ".removed > i:first-child" : "i + i") ?? [];
  return [...cells].find((cell) => cell.textContent === String(number))?.parentElement;
}

// Showing what is stored

function showAll() {
  for (const each of comments.all()) {
    const operation = document.getElementById(`operation-${each.sentAs}`);
    if (operation?.dataset.progress === "succeeded") comments.remove(each);
  }
  const stored = lineComments();
  showBoxes(stored);
  showList(stored);
  const words = stored.length === 1 ? "1 comment" : `${stored.length} comments`;
  document.getElementById("review-count").textContent = stored.length ? words : "";
  const field = document.querySelector("#send-back textarea");
  const summary = comments.all().find((each) => !each.path)?.text ?? "";
  if (field !== document.activeElement) field.value = summary;
}

function showBoxes(stored) {
  const unshown = new Map(stored.map((each) => [idOf(each), each]));
  for (const box of document.querySelectorAll(".comment")) {
    const comment = unshown.get(box.dataset.comment);
    unshown.delete(box.dataset.comment);
    if (box.contains(document.activeElement)) continue;
    if (comment) {
      box.querySelector("textarea").value = comment.text;
    } else {
      box.remove();
    }
  }
  for (const comment of unshown.values()) {
    const line = lineOf(comment);
    if (line) addBox(line, comment);
  }
}

/** The dialog lists every comment, also one on a line that later work has replaced. */
function showList(stored) {
  const list = document.getElementById("review-comments");
  const shown = JSON.stringify(stored);
  if (list.dataset.shown === shown) return;
  list.dataset.shown = shown;
  list.replaceChildren(...stored.map(listItem));
}

function listItem(comment) {
  const item = document.getElementById("listed-comment").content.firstElementChild.cloneNode(true);
  item.querySelector("b").textContent = placeOf(comment);
  item.querySelector(".words").textContent = comment.text;
  item.querySelector("button").addEventListener("click", () => {
    comments.remove(comment);
    showAll();
    document.querySelector("#send-back textarea").focus();
  });
  return item;
}

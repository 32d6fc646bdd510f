// Walking through a diff's lines, and the boxes in which the user comments on them.

import { idOf, placeOf } from "./comments.js";

const FILE = "[data-commentable] .code";
const MOVES = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

/** Is told of each change to a comment. A comment without text is to be removed. */
let store;

export function startLineComments(onChange) {
  store = onChange;
  document.addEventListener("click", ({ target }) => {
    if (target.matches(`${FILE} .line > i`)) commentOn(target.parentElement);
  });
  document.addEventListener("keydown", (event) => {
    if (event.target.matches(FILE)) walk(event);
  });
}

/** Gives each comment its box, and removes the others. The box that has the focus stays as it is. */
export function showBoxes(comments) {
  const unshown = new Map(comments.map((each) => [idOf(each), each]));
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

function walk(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const lines = [...event.target.querySelectorAll(".line:not(details.gap:not([open]) *)")];
  const current = lines.find((line) => line.matches(".cursor"));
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

function commentOn(line) {
  moveCursor(line);
  if (!line.nextElementSibling?.matches(".comment")) {
    const [oldNumber, newNumber, code] = [...line.children].map((cell) => cell.textContent);
    const side = newNumber ? "new" : "old";
    const number = Number(newNumber || oldNumber);
    addBox(line, { ...fileOf(line.closest(FILE)), side, number, code, text: "" });
  }
  line.nextElementSibling.querySelector("textarea").focus();
}

function addBox(line, comment) {
  const box = document.getElementById("comment-box").content.firstElementChild.cloneNode(true);
  const field = box.querySelector("textarea");
  box.dataset.comment = idOf(comment);
  field.value = comment.text;
  field.ariaLabel = `Comment on ${placeOf(comment)}`;

  function leave(text) {
    line.closest(FILE).focus({ preventScroll: true });
    store({ ...comment, text });
  }
  field.addEventListener("input", () => store({ ...comment, text: field.value }));
  field.addEventListener("keydown", ({ key, ctrlKey, metaKey, isComposing }) => {
    const isDone = key === "Escape" || (key === "Enter" && (ctrlKey || metaKey));
    if (isDone && !isComposing) leave(field.value);
  });
  box.querySelector("button").addEventListener("click", () => leave(""));
  line.after(box);
}

function fileOf(element) {
  const { candidate } = element.closest(".comparison").dataset;
  return { candidate, commit: element.dataset.commit, path: element.dataset.path };
}

function lineOf(comment) {
  const isItsFile = (each) => idOf({ ...comment, ...fileOf(each) }) === idOf(comment);
  const file = [...document.querySelectorAll(FILE)].find(isItsFile);
  const column = comment.side === "old" ? ".removed > i:first-child" : "i + i";
  const cells = [...(file?.querySelectorAll(column) ?? [])];
  return cells.find((cell) => cell.textContent === String(comment.number))?.parentElement;
}

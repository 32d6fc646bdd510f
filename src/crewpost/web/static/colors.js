// Gives a diff's lines their syntax colours as they come into view.

import { RETRY_MILLISECONDS, Refusal, request } from "./server.js";

const SIDES = [
  { rows: ".line.removed", column: 0, address: "oldColors" },
  { rows: ".line:not(.removed)", column: 1, address: "newColors" },
];

const watched = new WeakSet();
const observer = new IntersectionObserver(onApproach, { rootMargin: "100% 0px" });

export function startColors() {
  document.addEventListener("updated", () => {
    for (const block of document.querySelectorAll("[data-commit] > .lines")) {
      if (!watched.has(block)) observer.observe(block);
      watched.add(block);
    }
  });
}

function onApproach(entries) {
  const blocks = entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target);
  blocks.forEach((block) => observer.unobserve(block));
  for (const [file, own] of Map.groupBy(blocks, (block) => block.parentElement)) {
    Promise.all(SIDES.map((side) => color(file, own, side))).catch((failure) => {
      // Without colours the lines are still right, so a failure needs no words.
      if (failure instanceof Refusal) return;
      setTimeout(() => own.forEach((block) => observer.observe(block)), RETRY_MILLISECONDS);
    });
  }
}

async function color(file, blocks, side) {
  const rows = blocks.flatMap((block) => [...block.querySelectorAll(side.rows)]);
  if (!rows.length) return;
  const numbers = rows.map((row) => Number(row.children[side.column].textContent));
  const range = `&first=${Math.min(...numbers)}&last=${Math.max(...numbers)}`;
  const lines = JSON.parse((await request(file.dataset[side.address] + range)).text);
  rows.forEach((row, index) => {
    const colored = document.createElement("code");
    colored.innerHTML = lines[numbers[index]] ?? "";
    const plain = row.lastElementChild;
    if (colored.textContent === plain.textContent) plain.replaceWith(colored);
  });
}

// Where a long thing opens: a transcript and a check's output at the end, a graph at the work.

const NEAR_THE_END = 60;

const placed = new WeakSet();
let isFollowing = true;

export function startScrolling() {
  document.addEventListener("updating", () => {
    const below = document.documentElement.scrollHeight - window.scrollY - window.innerHeight;
    isFollowing = below < NEAR_THE_END;
  });
  document.addEventListener("updated", () => {
    if (isFollowing && document.querySelector("[data-follows]")) {
      window.scrollTo(0, document.documentElement.scrollHeight);
    }
    for (const output of document.querySelectorAll("[data-starts-at-end]")) {
      once(output, () => output.scrollTo(0, output.scrollHeight));
    }
    for (const node of document.querySelectorAll("[data-opens-here]")) {
      once(node.closest(".canvas"), (canvas) => bringIntoView(node, canvas));
    }
  });
}

function once(element, place) {
  if (placed.has(element)) return;
  placed.add(element);
  place(element);
}

function bringIntoView(node, canvas) {
  const [inner, outer] = [node.getBoundingClientRect(), canvas.getBoundingClientRect()];
  if (inner.right < outer.right && inner.bottom < outer.bottom) return;
  const room = (outer.width - inner.width) / 3;
  canvas.scrollBy(inner.left - outer.left - room, inner.top - outer.top - outer.height / 3);
}

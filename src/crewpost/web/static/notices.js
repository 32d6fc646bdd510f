// Short messages in the page's corner. A failure stays until the user dismisses it.

const SHOWN_MILLISECONDS = 6_000;

export function tell(words, { isFailure = false } = {}) {
  const notice = document.createElement("div");
  notice.className = isFailure ? "notice failure" : "notice";
  const text = document.createElement("p");
  text.textContent = words;
  notice.append(text);
  if (isFailure) {
    const button = document.createElement("button");
    button.className = "small";
    button.textContent = "Dismiss";
    button.addEventListener("click", () => notice.remove());
    notice.append(button);
  } else {
    setTimeout(() => notice.remove(), SHOWN_MILLISECONDS);
  }
  document.getElementById("notices").append(notice);
}

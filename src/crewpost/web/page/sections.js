const URGENCY = ["waiting", "failed", "dead", "stalled", "resting", "busy"];
const COLUMNS = ["failed", "running", "ready", "blocked", "completed"];
// A card that has just moved under the pointer must not take a click meant for another.
const SETTLE_MILLISECONDS = 500;
let settledAt = 0;

function requestBody({ form, text }) {
  const kind = (row) => ({ "+": "added", "-": "removed" })[row[0]];
  const rows = form === "diff" ? text.split("\n").map((row) => html("span", { class: kind(row) }, `${row}\n`)) : [text];
  return html("pre", { class: form }, rows);
}

function requestCard(request, answer) {
  const reason = html("input", { "aria-label": "Reason for denying", placeholder: "Why not? (optional)" });
  const error = html("p", { class: "error", role: "alert" });
  function button(label, verdict, kind) {
    const node = html("button", { class: kind, type: "button" }, label);
    node.addEventListener("click", () => {
      if (Date.now() <= settledAt) return;
      answer({ id: request.id, reason: reason.value, ...verdict }).catch((failure) => {
        error.textContent = failure.message;
      });
    });
    return node;
  }
  const deny = button("Deny", { allow: false });
  reason.addEventListener("keydown", (event) => {
    // While an input method composes a word, Enter only confirms that word.
    if (event.key === "Enter" && !event.isComposing) deny.click();
  });
  const always = request.always && button("Always allow", { allow: true, always: true });
  return html(
    "article",
    { class: "card", "data-id": request.id },
    html(
      "div",
      { class: "row" },
      html("h3", {}, `${request.from} asks: ${request.title}`),
      clock(request.deadline, "denied in ") ?? clock(request.since, "for "),
    ),
    requestBody(request),
    request.rest && html("pre", {}, request.rest),
    html("div", { class: "actions" }, button("Allow", { allow: true }, "primary"), always, deny, reason),
    request.always && html("small", {}, `"Always allow" also grants: ${request.always}`),
    error,
  );
}

/** Cards stay as they are while open, so that nothing typed into one is lost. */
function showRequests({ requests, observed }, answer) {
  const list = byId("requests");
  const ids = JSON.stringify(requests.map((request) => request.id));
  if (list.dataset.ids === ids) return;
  list.dataset.ids = ids;
  const cards = new Map([...list.children].map((card) => [card.dataset.id, card]));
  for (const [id, card] of cards) if (!requests.some((request) => request.id === id)) card.remove();
  list.append(...requests.filter(({ id }) => !cards.has(id)).map((request) => requestCard(request, answer)));
  if (!requests.length) {
    list.append(html("p", { class: "soft" }, observed ? "This team is only overheard. Answer in its own window." : "Nothing. Requests and plans appear here."));
  }
  const buttons = list.querySelectorAll("button");
  const mark = () => buttons.forEach((button) => (button.ariaDisabled = String(Date.now() <= settledAt)));
  settledAt = Date.now() + SETTLE_MILLISECONDS;
  mark();
  setTimeout(mark, SETTLE_MILLISECONDS + 20);
}

function memberCards(members) {
  if (!members.length) return empty("No members yet. Add one with `crewpost spawn NAME`.", "li");
  const rank = ({ state }) => (URGENCY.includes(state) ? URGENCY.indexOf(state) : URGENCY.length);
  const order = (one, other) => rank(one) - rank(other) || one.name.localeCompare(other.name, undefined, { numeric: true });
  return members.toSorted(order).map((member) => {
    const facts = [cost(member.usage), member.unread && `${member.unread} unread`].filter(Boolean);
    return html(
      "li",
      { class: "card" },
      html("div", { class: "row" }, html("h3", { class: "cut", "data-color": member.color }, member.name), badge(member.state)),
      line(member.detail ?? member.task) || line("No task", "soft"),
      line(member.said, "said"),
      html("div", { class: "row" }, html("small", { class: "cut" }, facts.join(" · ")), clock(member.since)),
    );
  });
}

function boardColumns({ counts, tasks }) {
  if (!tasks.length) return html("p", { class: "empty panel" }, "No tasks yet. Add one with `crewpost tasks add SUBJECT`.");
  const columnOf = (state) => (COLUMNS.includes(state) ? state : "blocked");
  const total = (column) => Object.entries(counts).reduce((sum, [state, n]) => sum + (columnOf(state) === column) * n, 0);
  return COLUMNS.filter((column) => column !== "failed" || total(column)).map((column) => {
    const own = tasks.filter((task) => columnOf(task.state) === column);
    const items = own.map((task) => {
      const waits = task.state === "blocked" && `after #${task.after.join(", #")}`;
      return html("li", {}, line(`#${task.id} ${task.subject}`), line([task.owner, waits, task.note].filter(Boolean).join(" · "), "soft"));
    });
    const rest = total(column) - own.length;
    return html(
      "div",
      { class: "card" },
      html("h3", { class: "row" }, badge(column), html("small", {}, total(column).toLocaleString())),
      html("ul", { tabindex: own.length > 4 && "0" }, items, rest > 0 && html("li", { class: "soft" }, `and ${rest.toLocaleString()} more`)),
    );
  });
}

function letters({ mail, searching }) {
  if (!mail.length) return empty(searching ? "No message has all those words." : "No mail yet.", "li");
  return mail.map((letter) => {
    const head = html("span", { class: "cut" }, html("b", { "data-color": letter.color }, letter.from), ` → ${letter.to} `, clock(letter.time, "", " ago"));
    return html("li", {}, html("div", { class: "row" }, head, letter.receipt && badge(letter.receipt)), html("p", {}, letter.text));
  });
}

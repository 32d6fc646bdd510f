const address = new URLSearchParams(location.search);
let picture = {};
let found = null;
// One key for each draft, so that sending it again after a lost answer stores it once.
let draftKey = crypto.randomUUID();

async function call(path, more, body) {
  const query = new URLSearchParams({ ...Object.fromEntries(address), ...more });
  const options = body && { method: "POST", body: JSON.stringify({ team: picture.team, ...body }) };
  const response = await fetch(`${path}?${query}`, options);
  if (response.ok) return response.json();
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

function options(id, names, chosen) {
  draw(id, names, () => names.map((name) => html("option", { value: name }, name)));
  if (names.includes(chosen)) byId(id).value = chosen;
}

function totals({ board, members, usage, observed, running, warning }) {
  const tasks = Object.values(board.counts).reduce((sum, count) => sum + count, 0);
  const done = `${(board.counts.completed ?? 0).toLocaleString()} of ${counted(tasks, "task")} completed`;
  const kind = observed ? "overheard" : running && "running";
  return [kind, done, counted(members.length, "member"), cost(usage), warning].filter(Boolean).join(" · ");
}

function show() {
  const { team, teams, problem, requests = [], members, board, observed } = picture;
  document.title = `${requests.length ? `(${requests.length}) ` : ""}${team ?? "crewpost"}`;
  byId("name").textContent = team ?? "";
  options("teams", team && teams.includes(team) ? teams : ["", ...teams], team);
  byId("teams").hidden = teams.length < (team ? 2 : 1);
  byId("problem").textContent = problem ?? "";
  byId("problem").hidden = !problem;
  document.querySelector("main").hidden = Boolean(problem);
  byId("totals").textContent = problem ? "" : totals(picture);
  if (problem) return;

  showRequests(picture, (answer) => call("/answer", {}, answer));
  byId("members").classList.toggle("many", members.length > 12);
  draw("members", members, memberCards);
  draw("board", board, boardColumns);
  byId("graph").hidden = !board.tasks.length;
  draw("graph", board, graph);
  byId("compose").hidden = Boolean(observed) || !members.length;
  options("to", members.map((member) => member.name), byId("to").value);
  draw("mail", { mail: found ?? picture.mail, searching: Boolean(found) }, letters);
  showTime();
}

function showTime() {
  document.querySelectorAll("time").forEach(tick);
  if (!picture.timeline) return;
  const now = picture.timeline.some((span) => !span.end) ? Math.ceil(Date.now() / 1000) : 0;
  draw("timeline", { spans: picture.timeline, now, observed: picture.observed }, timeline);
}

function showLink(text, kind) {
  Object.assign(byId("link"), { textContent: text, className: kind });
}

function listen() {
  const source = new EventSource(`/events?${address}`);
  source.onmessage = (event) => {
    const before = JSON.stringify(picture.mail);
    picture = JSON.parse(event.data);
    if (found && JSON.stringify(picture.mail) !== before) search();
    showLink("Live", "live");
    show();
  };
  source.onerror = () => {
    const refused = source.readyState === EventSource.CLOSED;
    showLink(refused ? "This link has ended. Open the new one." : "Reconnecting; this may be out of date", "lost");
  };
}

async function search() {
  const words = byId("search").value.trim();
  const result = words ? await call("/mail", { words }).catch(() => []) : null;
  if (words !== byId("search").value.trim()) return;
  found = result;
  show();
}

byId("compose").onsubmit = async (event) => {
  event.preventDefault();
  try {
    const receipt = await call("/send", {}, { to: byId("to").value, text: byId("text").value, key: draftKey });
    byId("sent").textContent = receipt.offline ? `${receipt.to} is not running. The message waits.` : "";
    byId("text").value = "";
    draftKey = crypto.randomUUID();
  } catch (failure) {
    byId("sent").textContent = `It may not have been sent. ${failure.message}`;
  }
};
byId("text").oninput = () => (draftKey = crypto.randomUUID());
byId("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("compose").requestSubmit();
};
let typing;
byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 200);
};
byId("teams").onchange = (event) => {
  address.set("team", event.target.value);
  location.search = address;
};
document.onkeydown = (event) => {
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    byId("search").focus();
  }
};

setInterval(showTime, 1000);
listen();

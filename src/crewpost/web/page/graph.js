const NODE = { width: 170, height: 28, across: 214, down: 38 };

/** Each task's column is the length of the longest chain before it. A cycle is cut where met. */
function placeTasks(tasks, first) {
  const known = new Map(tasks.map((task) => [task.id, task]));
  const places = new Map();
  const heights = [];
  function place(task) {
    if (places.has(task.id)) return places.get(task.id).column;
    places.set(task.id, { column: 0 });
    const before = task.after.filter((id) => known.has(id)).map((id) => place(known.get(id)) + 1);
    const column = Math.max(0, ...before);
    const row = (heights[column] = (heights[column] ?? 0) + 1) - 1;
    places.set(task.id, { column, x: column * NODE.across + 2, y: row * NODE.down + 2 });
    return column;
  }
  [...first.flatMap((id) => known.get(id) ?? []), ...tasks].forEach(place);
  return places;
}

function graph({ tasks, critical }) {
  const listed = new Set(tasks.map((task) => task.id));
  const linked = new Set(
    tasks.flatMap((task) => task.after.filter((id) => listed.has(id)).flatMap((id) => [id, task.id])),
  );
  const shown = tasks.filter((task) => linked.has(task.id));
  if (!shown.length) return empty("No task waits for another.");
  const places = placeTasks(shown, critical);
  const step = new Map(critical.map((id, index) => [id, index]));

  const edges = shown.flatMap((task) =>
    task.after.filter((id) => places.has(id)).map((id) => {
      const [from, to] = [places.get(id), places.get(task.id)];
      const [x, y, end] = [from.x + NODE.width, from.y + NODE.height / 2, to.y + NODE.height / 2];
      const d = `M${x} ${y}C${x + 24} ${y} ${to.x - 24} ${end} ${to.x} ${end}`;
      return svg("path", { d, class: step.get(id) + 1 === step.get(task.id) && "critical" });
    }),
  );
  const nodes = shown.map((task) => {
    const { x, y } = places.get(task.id);
    const label = `#${task.id} ${task.subject}`;
    return svg(
      "g",
      { transform: `translate(${x} ${y})`, class: `${task.state}${step.has(task.id) ? " critical" : ""}` },
      svg("title", {}, `${label} (${task.state})`),
      svg("rect", { width: NODE.width, height: NODE.height, rx: 6 }),
      svg("text", { x: 8, y: 18 }, label.length > 23 ? `${label.slice(0, 21)}…` : label),
    );
  });
  const extent = (axis, size) => Math.max(...[...places.values()].map((at) => at[axis])) + size + 2;
  const path = critical.slice(0, 12).map((id) => `#${id}`).join(" → ") + (critical.length > 12 ? " …" : "");
  return [
    html("small", {}, critical.length ? `The critical path is outlined: ${path}` : "Nothing is left to wait for."),
    svg("svg", { width: extent("x", NODE.width), height: extent("y", NODE.height) }, edges, nodes),
  ];
}

function timeline({ spans, now, observed }) {
  if (observed) return empty("A stream does not tell when the other members worked.");
  if (!spans.length) return empty("Bars appear here as members take tasks through crewpost.");
  const first = Math.min(...spans.map((span) => span.start));
  const last = Math.max(first + 1, ...spans.map((span) => span.end ?? now));
  const share = (seconds) => `${(100 * seconds) / (last - first)}%`;

  function bar(span) {
    const length = (span.end ?? now) - span.start;
    const outcome = span.outcome ?? (span.kind === "task" ? "running" : "waiting");
    const title = `${span.label}: ${outcome.replace("_", " ")}, ${duration(length)}`;
    const looks = { class: `bar cut ${span.kind} ${outcome}`, title, role: "img", "aria-label": title };
    const node = html("span", looks, span.kind === "task" && span.label);
    Object.assign(node.style, { left: share(span.start - first), width: share(length) });
    return node;
  }

  const lanes = [...Map.groupBy(spans, (span) => span.member)]
    .sort(([one], [other]) => one.localeCompare(other, undefined, { numeric: true }))
    .map(([member, own]) =>
      html("div", { class: "lane" }, line(member), html("div", { class: "track" }, own.map(bar))),
    );
  const times = [first, last].map((at) => html("small", {}, new Date(at * 1000).toLocaleTimeString()));
  return [...lanes, html("div", { class: "lane" }, html("span"), html("div", { class: "row" }, times))];
}

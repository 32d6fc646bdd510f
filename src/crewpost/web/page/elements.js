"use strict";
// Everything is built from nodes and text, never from markup.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const empty = (text, tag = "p") => html(tag, { class: "empty" }, text);
const badge = (state) => html("span", { class: `badge ${state}` }, state);
const line = (text, kind = "") => text && html("p", { class: `cut ${kind}`, title: text }, text);
const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds < 60) return `${Math.max(Math.round(seconds), 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** The time to or since a moment, which `tick` keeps current. */
function clock(time, before = "", after = "") {
  if (!time) return null;
  const node = html("time", { class: "ago soft", datetime: time, title: new Date(time).toLocaleString() });
  Object.assign(node.dataset, { before, after });
  tick(node);
  return node;
}

function tick(node) {
  const seconds = Math.abs(Date.now() - Date.parse(node.dateTime)) / 1000;
  node.textContent = node.dataset.before + duration(seconds) + node.dataset.after;
}

function cost(usage) {
  if (!usage?.input_tokens) return null;
  const tokens = counted(usage.input_tokens + usage.output_tokens, "token");
  if (usage.cost_usd === null) return `${tokens}, cost unknown`;
  return `${tokens}, ${usage.unpriced_tokens ? "at least " : ""}$${usage.cost_usd.toFixed(2)}`;
}

/** Redraws only on a change, and keeps what was scrolled to. */
const drawn = new Map();
function draw(id, data, build) {
  const [node, text] = [byId(id), JSON.stringify(data)];
  if (drawn.get(id) === text) return;
  drawn.set(id, text);
  const scrolled = () => [node, ...node.querySelectorAll("ul")];
  const places = scrolled().map((each) => [each.scrollLeft, each.scrollTop]);
  node.replaceChildren(...[build(data)].flat());
  scrolled().forEach((each, index) => places[index] && each.scrollTo(...places[index]));
}

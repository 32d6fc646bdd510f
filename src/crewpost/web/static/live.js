// Keeps the page current, and says so when it cannot.
//
// A WebSocket tells when the team has changed, and the page then fetches itself again. Behind a
// proxy that passes no WebSocket, the page fetches itself every few seconds.

import { morph, update } from "./morph.js";
import { request } from "./server.js";

const SILENCE_MILLISECONDS = 3_000;
const PATIENCE_MILLISECONDS = 5_000;
const LEAST_REST_MILLISECONDS = 100;
const HIDDEN_REST_MILLISECONDS = 1_000;
const ENDING = "ending";

let socket = null;
let heardAt = Date.now();
let currentAt = Date.now();
let revision = null;
let digest = "none";
let latestRequest = 0;
let isWanted = true;
let isFetching = false;
let restsUntil = 0;

export function startLive() {
  connect();
  setInterval(lookAfterSilence, 1_000);
  document.addEventListener("visibilitychange", refreshSoon);
  window.addEventListener("pagehide", () => socket?.close());
}

/** Fetches the page now. The promise is rejected if the server gives no page. */
export async function refresh() {
  const number = ++latestRequest;
  // A slow answer is waited for as long as the server shows other signs of life.
  const patience = isHeard() ? undefined : PATIENCE_MILLISECONDS;
  try {
    const page = await request(location.href, {
      headers: { "Crewpost-Refresh": digest },
      patience,
    });
    if (number !== latestRequest) return;
    showConnection(null);
    if (page.status !== 204) show(page);
  } catch (failure) {
    if (number === latestRequest) showConnection(failure.message);
    throw failure;
  }
}

export function refreshSoon() {
  isWanted = true;
  refreshIfWanted();
}

async function refreshIfWanted() {
  if (!isWanted || isFetching || Date.now() < restsUntil) return;
  const began = Date.now();
  [isWanted, isFetching] = [false, true];
  await refresh().catch(() => {});
  isFetching = false;
  const rest = document.hidden ? HIDDEN_REST_MILLISECONDS : LEAST_REST_MILLISECONDS;
  const pause = Math.min(Math.max(rest, Date.now() - began), SILENCE_MILLISECONDS);
  restsUntil = Date.now() + pause;
  setTimeout(refreshIfWanted, pause + 1);
}

function show(page) {
  digest = page.digest;
  const fresh = new DOMParser().parseFromString(page.text, "text/html");
  document.title = fresh.title;
  update(() => morph(document.body, fresh.body));
}

function connect() {
  const address = new URL(document.body.dataset.revisions, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  socket = new WebSocket(address);
  socket.addEventListener("message", ({ data }) => {
    heardAt = Date.now();
    if (data === ENDING) {
      refreshAndClose();
      return;
    }
    isWanted ||= data !== revision || isStale();
    revision = data;
    if (!isWanted && !isFetching) currentAt = heardAt;
    // A hidden page's timers are slowed down, but its messages are not.
    refreshIfWanted();
  });
  socket.addEventListener("close", () => {
    [socket, heardAt] = [null, 0];
    refreshSoon();
    setTimeout(connect, SILENCE_MILLISECONDS);
  });
}

/** The server waits for the socket to close, so that the page can show how the run ended. */
async function refreshAndClose() {
  isWanted = false;
  await refresh().catch(() => {});
  socket?.close();
}

function isHeard() {
  return Date.now() - heardAt < SILENCE_MILLISECONDS;
}

function lookAfterSilence() {
  if (isHeard()) return;
  const silence = Date.now() - Math.max(heardAt, currentAt);
  if (silence >= SILENCE_MILLISECONDS - 1_000) refreshSoon();
  if (silence > SILENCE_MILLISECONDS + PATIENCE_MILLISECONDS && !isStale() && !document.hidden) {
    showConnection("The server does not answer.");
  }
}

export function isStale() {
  return document.documentElement.classList.contains("is-stale");
}

function showConnection(problem) {
  const banner = document.getElementById("stale");
  const since = new Date(currentAt).toLocaleTimeString();
  const words = problem ? `${problem} This page shows the team as it stood at ${since}.` : "";
  if (banner.textContent !== words) banner.textContent = words;
  banner.hidden = !problem;
  if (!problem) currentAt = Date.now();
  if (Boolean(problem) === isStale() && document.getElementById("connection").textContent) return;
  document.documentElement.classList.toggle("is-stale", Boolean(problem));
  document.getElementById("connection").textContent = problem ? "Not connected" : "Connected";
  if (!problem) document.dispatchEvent(new Event("connected"));
}

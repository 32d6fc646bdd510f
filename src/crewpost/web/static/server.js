// Requests to the server. None waits for ever, and each failure has words for the user.

const PATIENCE_MILLISECONDS = 20_000;

/** How long the page waits before it asks again for something that did not arrive. */
export const RETRY_MILLISECONDS = 2_000;

/** The server has answered, and says no. */
export class Refusal extends Error {}

/** Returns the response with its text. */
export async function request(address, { patience = PATIENCE_MILLISECONDS, ...options } = {}) {
  let response, text;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(patience) });
    text = await response.text();
  } catch {
    throw new Error("The server does not answer.");
  }
  // Only the server's own pages have a digest, so a proxy's error page is never taken for one.
  const digest = response.headers.get("Crewpost-Digest");
  if (response.ok || digest) return { status: response.status, digest, text };
  if (response.status === 401) throw new Refusal("This link has ended. Open the new one.");
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  if (isOurs && [400, 403, 503].includes(response.status)) throw new Refusal(text);
  throw new Error(`The server does not answer (status ${response.status}).`);
}

export async function requestFragment(address) {
  const template = document.createElement("template");
  template.innerHTML = (await request(address)).text;
  return template.content;
}

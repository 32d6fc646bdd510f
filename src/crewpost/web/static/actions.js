// Sends the page's forms to the server, and tells how each ended.

import { forgetSent, isEdited } from "./drafts.js";
import { refreshSoon } from "./live.js";
import { tell } from "./notices.js";
import { Refusal, request } from "./server.js";

const unanswered = new WeakMap();

export function startActions() {
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-action]")) return;
    event.preventDefault();
    submit(event.target, event.submitter);
  });
}

async function submit(form, button) {
  if (form.ariaBusy) return;
  const fields = fieldsOf(form, button);
  form.dispatchEvent(new CustomEvent("gathering", { bubbles: true, detail: fields }));
  fields.key = keyFor(form, fields);
  form.dispatchEvent(new CustomEvent("sending", { bubbles: true, detail: fields }));
  form.ariaBusy = "true";
  report(form, "");
  try {
    const options = { method: "POST", body: JSON.stringify(fields) };
    const { told } = JSON.parse((await request(document.body.dataset.actions, options)).text);
    unanswered.delete(form);
    finish(form, fields);
    report(form, told);
  } catch (failure) {
    const isCertain = failure instanceof Refusal;
    if (isCertain) unanswered.delete(form);
    report(form, failure.message + (isCertain ? "" : " It may not have been done."), true);
  } finally {
    form.ariaBusy = null;
    refreshSoon();
  }
}

function fieldsOf(form, button) {
  const fields = { action: form.getAttribute("data-action") };
  for (const [name, value] of new FormData(form)) fields[name] = value.replaceAll("\r\n", "\n");
  if (button?.name) fields[button.name] = button.value;
  for (const field of form.querySelectorAll("[data-if-changed]")) {
    if (!isEdited(field)) delete fields[field.name];
  }
  return fields;
}

/** The same fields keep their key until an answer comes, so that the server acts on them once. */
function keyFor(form, fields) {
  const content = JSON.stringify(fields);
  if (unanswered.get(form)?.content !== content) {
    unanswered.set(form, { content, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  return unanswered.get(form).key;
}

function finish(form, fields) {
  forgetSent(form, fields);
  const dialog = form.closest("dialog");
  if (dialog) {
    dialog.close();
    form.reset();
  }
}

/** A form's own output is used only while it can be seen. */
function report(form, words, isFailure = false) {
  const output = form.querySelector("output");
  if (output && form.isConnected && !form.closest("dialog:not([open])")) {
    output.textContent = words;
    output.classList.toggle("bad", isFailure);
  } else if (words) {
    tell(words, { isFailure });
  }
}

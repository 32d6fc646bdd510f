// What the user has typed outlasts a reload, and only what was sent is taken out of a field.

const restored = new WeakSet();
const edited = new WeakSet();

export function startDrafts() {
  document.addEventListener("updated", () => {
    document.querySelectorAll("[data-draft]").forEach(restore);
  });
  document.addEventListener("input", ({ target }) => {
    edited.add(target);
    if (target.dataset.draft) save(target);
  });
  document.addEventListener("reset", ({ target }) => {
    for (const field of target.elements) edited.delete(field);
  });
}

export function isEdited(field) {
  return edited.has(field);
}

/** Text that was typed while the form was on its way stays. */
export function forgetSent(form, fields) {
  for (const field of form.querySelectorAll("input[data-draft], textarea[data-draft]")) {
    const sent = fields[field.name];
    if (sent && field.value.startsWith(sent)) {
      field.setRangeText("", 0, sent.length, "preserve");
      save(field);
    }
  }
}

function keyOf(field) {
  return `crewpost draft ${document.body.dataset.team} ${field.dataset.draft}`;
}

function save(field) {
  if (field.value) {
    sessionStorage.setItem(keyOf(field), field.value);
  } else {
    sessionStorage.removeItem(keyOf(field));
  }
}

function restore(field) {
  if (restored.has(field)) return;
  restored.add(field);
  const draft = sessionStorage.getItem(keyOf(field));
  if (draft && !field.value) field.value = draft;
  // A recipient who has left is no option any longer, and nobody is chosen in that one's place.
  if (field.selectedIndex === -1) field.selectedIndex = 0;
}

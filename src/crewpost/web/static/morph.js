// Makes the page match a newer copy of itself, while touching as few nodes as it can.
// So the focus, the selection, the scroll position and all that was typed or unfolded stay.
//
// data-own          A script owns this element, and the server's copy is ignored.
// data-source       The content is fetched by itself. See fragments.js.
// data-accumulates  Items are added in the order of their data-order, and none is removed.

const SET_BY_SCRIPTS = new Set(["open", "aria-busy", "aria-disabled", "data-loaded"]);

export function announceUpdate() {
  document.dispatchEvent(new Event("updated"));
}

/** Runs a change of the page between the events that tell the other scripts of it. */
export function update(change) {
  document.dispatchEvent(new Event("updating"));
  change();
  announceUpdate();
}

export function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-own") || shown.isEqualNode(fresh)) return;
  copyAttributes(shown, fresh);
  if (shown.hasAttribute("data-accumulates")) {
    accumulate(shown, fresh);
  } else if (!shown.matches("[data-source], time")) {
    morphChildren(shown, fresh);
  }
}

export function morphChildren(shown, fresh) {
  const unmatched = Map.groupBy(shown.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [unmatched.get(keyOf(node))?.shift(), node]);
  for (const node of [...unmatched.values()].flat()) remove(node);

  const focused = document.activeElement;
  let next = shown.firstChild;
  for (const [earlier, node] of pairs) {
    if (earlier && earlier === next) {
      next = next.nextSibling;
    } else {
      shown.insertBefore(earlier ?? node, next);
    }
    if (earlier) morph(earlier, node);
  }
  // An element loses the focus when it is moved.
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

export function accumulate(list, fresh) {
  const orderOf = (item) => Number(item.dataset.order);
  const known = new Map([...list.children].map((item) => [item.id, item]));
  for (const item of [...fresh.children]) {
    if (known.has(item.id)) {
      morph(known.get(item.id), item);
    } else if (!known.has(item.dataset.continues)) {
      // A button for more items is needed only where the list does not go on already.
      const next = [...list.children].find((other) => orderOf(other) > orderOf(item));
      list.insertBefore(item, next ?? null);
    }
  }
}

function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  // A form is asked by attribute, since a field that is named "id" hides the form's own id.
  const id = node.getAttribute("id");
  const kind = node.getAttribute("data-action") ?? node.getAttribute("name") ?? node.classList[0];
  return id ? `#${id}` : `${node.nodeName}.${kind}`;
}

function remove(node) {
  // The browser would choose another option, and a draft would go to someone else.
  if (node instanceof HTMLOptionElement && node.selected) {
    node.textContent = `${node.value} (has left)`;
  } else {
    node.remove();
  }
}

function copyAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !SET_BY_SCRIPTS.has(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value && !SET_BY_SCRIPTS.has(name)) {
      shown.setAttribute(name, value);
    }
  }
}

// Brings the page up to date with a view, and touches only what differs, so that focus,
// selection and scrolling survive a refresh.

// This is the page's only way from text to elements, and it is given only the server's views.
const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("view", rules) ?? rules;

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(html);
  return template.content;
}

const identity = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

// morph gives an element the children of another. A child stays the same node if it has the same name and id.
export function morph(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const children = [...wanted.childNodes].map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();

  let place = parent.firstChild;
  for (const child of children) {
    // Moving an element takes the focus from it, so its neighbours move instead.
    if (child === place || (child.parentNode === parent && child.contains(document.activeElement))) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("[data-keep], dialog[open]")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morph(old, fresh);
}

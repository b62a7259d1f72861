// Building and updating the page. Text only ever enters it as text nodes.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const present = (value) => value !== undefined && value !== null && value !== false && value !== "";

const nodes = (children) =>
  children.flat(Infinity).filter(present).map((child) => (child instanceof Node ? child : new Text(child)));

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

// Shows text that came from a device, with the characters that would hide or reorder it spelled out.
export const foreign = (text) =>
  html("bdi", {}, text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`));

// Sets the commands in one of the server's messages, which it quotes, as code.
export const prose = (text) =>
  text.split(/['`]((?:saltline|producer|ingest) [^'`]*)['`]/).map((part, i) => (i % 2 ? html("code", {}, part) : part));

export const empty = (title, ...hint) => html("div", { class: "empty" }, html("strong", {}, title), html("p", {}, hint));

export const failed = (title, message) =>
  html("div", { class: "empty", "data-level": "bad" }, html("strong", {}, title), html("p", {}, prose(message)));

// Each column is a heading and the class of its cells. Each row is a key and its cells.
export const table = (columns, rows) =>
  html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading, kind]) => html("th", { scope: "col", class: kind }, heading)))),
    html("tbody", {}, rows.map(([key, ...cells]) =>
      html("tr", { "data-key": key }, cells.map((cell, i) => html("td", { class: columns[i][1] }, cell))))));

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Makes parent's children look like the given ones while keeping the elements that are there,
// so that a refresh takes away neither the focus, a selection nor an open <details>.
export function render(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function reconcile(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  kept.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  reconcile(old, [...node.childNodes]);
  return old;
}

// Builds the page from nodes, never from markup, so that whatever a peer has written stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

/** The names whose values are true. */
export const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  show(node, ...wanted.childNodes);
}

/** Gives `parent` these children by changing those it has, so that a click, a selection or a scroll survives. */
export function show(parent, ...children) {
  const wanted = [...html("div", {}, children).childNodes];
  const present = [...parent.childNodes];
  for (const [index, child] of wanted.entries()) {
    if (index < present.length) patch(present[index], child);
    else parent.append(child);
  }
  for (const child of present.slice(wanted.length)) child.remove();
}

/** A heading that starts with # is that of a column of numbers. Each row is `{ cells, state }`. */
export function table(headings, rows) {
  const align = (column) => headings[column].startsWith("#") && "number";
  return html("table", {},
    html("thead", {}, html("tr", {}, headings.map((text, column) => html("th", { class: align(column) }, text.replace("#", ""))))),
    html("tbody", {}, rows.map(({ cells, state }) =>
      html("tr", { class: state }, cells.map((cell, column) => html("td", { class: align(column) }, cell))))));
}

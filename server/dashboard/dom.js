// Builds and updates elements. Text only ever becomes text nodes and the values of attributes.

/**
 * @typedef {Node | string | false | null | undefined} Child What is falsy is left out.
 * @typedef {Record<string, string | number | boolean | null>} Attributes
 */

/** @param {Element} element @param {Attributes} attributes @param {(Child | Child[])[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Nodes of one identity stand for the same thing. @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/** @param {Node} shown @param {Node} wanted */
function updateNode(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (!(shown instanceof Element && wanted instanceof Element)) {
    shown.textContent = wanted.textContent;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  update(shown, [...wanted.childNodes]);
}

/**
 * Gives `parent` those children. Nodes that are already there stay, and with them the focus, the
 * selection and what has been scrolled. `data-key` tells siblings of one tag apart.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function update(parent, children) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const alike = spare.get(identity(node)) ?? [];
    alike.push(node);
    spare.set(identity(node), alike);
  }
  const nodes = children.map((wanted) => {
    const shown = spare.get(identity(wanted))?.pop();
    if (shown) updateNode(shown, wanted);
    return shown ?? wanted;
  });
  for (const node of [...spare.values()].flat()) parent.removeChild(node);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

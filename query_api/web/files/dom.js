// Builds elements, and brings the page in line with them. A string only ever becomes a text node or an attribute.

const HANDLERS = ["onclick", "oninput", "onchange", "onkeydown", "onpointerdown", "onsubmit", "onwheel"];

const isPresent = (value) => value !== null && value !== undefined && value !== false;
const flattened = (children) => children.flat(Infinity).filter((child) => isPresent(child) && child !== "");

/** Siblings with a `key` keep their element when the order changes. */
export const h = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

/** The same, for the elements of a drawing. */
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name === "key" || HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  element.append(...flattened(children));
  return element;
}

/**
 * What the user has typed stands until they leave the field, or for good if it is given no value. A search box is in
 * the address, so it also follows the Back button.
 */
function mayOverwrite(field, wanted) {
  const [before, now] = [field, wanted].map((each) => each.getAttribute("value"));
  if (before === null && now === null) return false;
  return field !== document.activeElement || (field.type === "search" && before !== now);
}

function update(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  if (node.tagName === "INPUT" && node.value !== wanted.value && mayOverwrite(node, wanted)) node.value = wanted.value;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The content policy refuses a style attribute, and allows the style object.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = wanted[name];
  updateChildren(node, [...wanted.childNodes]);
}

function updateChildren(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  wanted.forEach((node, place) => {
    const old = kept[place];
    if (old) update(old, node);
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
  });
}

/** Changes only what differs, so that focus, selected text and opened details outlast a live update. */
export function patch(parent, children) {
  const focused = document.activeElement;
  updateChildren(parent, flattened(children));
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

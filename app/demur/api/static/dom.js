// DOM helpers. Strings only ever become text nodes, never markup.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "circle", "text"]);

export function createElement(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const getElement = (id) => document.getElementById(id);

/** Skip an unchanged `text`, so that a live region is not announced again and a selection stays. */
export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

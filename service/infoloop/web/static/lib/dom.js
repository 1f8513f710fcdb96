// Building the page. A string always becomes text, never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An element: `h("p.note", {id: "a", onclick}, "text", child)`. The attributes may be left out, and so may a child. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Replace an element's children, unless nothing would change: that keeps the focus and the selection in place. */
export function fill(element, ...children) {
  const fresh = h("div", children);
  if (fresh.innerHTML !== element.innerHTML) element.replaceChildren(...fresh.childNodes);
  return element;
}

// Access to the page's elements and to the server.

export const getElement = (id) => document.getElementById(id);

/** Return a new SVG element. `text` is never parsed as markup. */
export function createShape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, value);
  element.textContent = text;
  return element;
}

/** Show `text` over the canvas, or hide the message if it is empty. */
export function showMessage(text) {
  getElement("message").hidden = !text;
  getElement("message").firstElementChild.textContent = text;
}

/** Set the value of the input `id`, unless the user is typing in it. */
export function setInputValue(id, value) {
  if (document.activeElement !== getElement(id)) getElement(id).value = value ?? "";
}

/** Return the value of the number input `id`, or undefined if it is empty or invalid. */
export function readNumber(id) {
  const input = getElement(id);
  return input.value && input.validity.valid ? input.valueAsNumber : undefined;
}

export function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return the JSON response from `path`, posting `body` if it is given. Throw the server's error, if any. */
export async function requestJson(path, body) {
  const options = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json" },
  };
  const response = await fetch(path, options).catch(() => {
    throw new Error("`park edit` does not answer; start it again, and open the address that it prints");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

// Building elements. Text only ever enters a page as a text node, so a name can never become markup.
"use strict";

const byId = (id) => document.getElementById(id);
const dataOf = (name) => JSON.parse(byId(`${name}-data`).textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const option = (value, text) => html("option", { value }, text);
const statusMark = (status) => html("span", { class: `status ${status}` }, status);
const shellLine = (line) =>
  html("div", { class: "shell" }, html("code", {}, line), html("button", { type: "button", "data-copy": "" }, "Copy"));

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected"; // a browser may keep a file on disk from the clipboard
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

"use strict";
// Elements are only ever made here, and strings only ever become text nodes.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function legend(...items) {
  const item = ([kind, words]) => html("li", {}, html("span", { class: kind }), words);
  return html("ul", { class: "legend" }, items.map(item));
}

// A table of cells is one tab stop, and the arrow keys move within it.
function makeNavigable(table, readout, activate = () => {}) {
  const rows = [...table.tBodies[0].rows].map((row) => [...row.querySelectorAll("td")]);
  let current = rows[0]?.[0];
  if (!current) return;
  current.tabIndex = 0;

  const visit = (cell) => {
    if (cell !== current) current.removeAttribute("tabindex");
    current = cell;
    cell.tabIndex = 0;
    cell.focus();
  };
  const describe = ({ target }) => {
    if (target.matches("td")) readout.textContent = target.getAttribute("aria-label");
  };
  table.addEventListener("focusin", describe);
  table.addEventListener("mouseover", describe);
  table.addEventListener("click", ({ target }) => {
    if (!target.matches("td")) return;
    visit(target);
    activate(target);
  });
  table.addEventListener("keydown", (event) => {
    const row = current.parentElement.sectionRowIndex;
    const column = rows[row].indexOf(current);
    const moves = {
      ArrowUp: [row - 1, column], ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1], ArrowRight: [row, column + 1],
      Home: [row, 0], End: [row, rows[row].length - 1],
    };
    if (event.key in moves) {
      const [toRow, toColumn] = moves[event.key];
      visit(rows[toRow]?.[toColumn] ?? current);
    } else if (event.key === "Enter" || event.key === " ") activate(current);
    else return;
    event.preventDefault();
  });
}

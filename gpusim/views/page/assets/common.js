// What every page shares: building elements, tooltips, and the frame.
// Text only ever enters the page as a text node or an attribute, so a user's source stays text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const WARP_SIZE = 32;

const range = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const isNarrow = () => innerWidth < 560;
const classes = (flags) =>
  Object.keys(flags)
    .filter((name) => flags[name])
    .join(" ");

/** [0, 1, 2, 3, 8] as "lanes 0-3, 8". */
function numbered(noun, numbers) {
  const sorted = [...new Set(numbers)].sort((a, b) => a - b);
  const runs = [];
  for (const number of sorted) {
    if (runs.length && runs.at(-1)[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  const words = runs.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`));
  if (words.length > 6) words.splice(4, words.length - 5, "…");
  return `${noun}${sorted.length === 1 ? "" : "s"} ${words.join(", ")}`;
}

// Elements

/** An attribute whose value is a function is a listener. Children that are false or null are left out. */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      element[`on${name}`] = (event) => void value(event); // Returning false would cancel it.
    else if (value !== undefined && value !== null) element.setAttribute(name, value);
  }
  if (children.length) replace(element, children);
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function replace(element, ...children) {
  element.replaceChildren(...present(children));
}

/** Like `replace`, but it changes only what differs. That is quicker, and whatever was scrolled stays so. */
function update(element, ...children) {
  const [olds, news] = [[...element.childNodes], present(children)];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((fresh, index) => {
    const old = olds[index];
    if (!old) element.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old.nodeType !== Node.TEXT_NODE) copyInto(old, fresh);
    else if (old.data !== fresh.data) old.data = fresh.data;
  });
}

function copyInto(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  for (const name of ["describe", "onclick", "onkeydown", "onfocus", "onblur", "onmouseup"]) {
    if (old[name] !== fresh[name]) old[name] = fresh[name];
  }
  if (old.firstChild || fresh.firstChild) update(old, ...fresh.childNodes);
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A drawing whose text is 12 units high. It shrinks to `least` of the page's text size, and then scrolls. */
function drawing(width, height, label, children, { least = 0.7, most = 1.1 } = {}) {
  const style = `min-width: ${(least * width) / 12}rem; max-width: ${(most * width) / 12}rem`;
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label, style }, children);
}

/** Text in which `backquotes` mark code. */
function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

function card(title, note, ...body) {
  const heading = html("header", {}, html("h2", {}, title), note && html("span", { class: "note" }, note));
  return html("section", { class: "card" }, heading, body);
}

function button(text, label, click) {
  return html("button", { type: "button", "aria-label": label, title: label, click }, text);
}

/** Buttons of which one is pressed. */
function choices(label, names, chosen, choose) {
  const buttons = names.map((name, index) =>
    html("button", { type: "button", "aria-pressed": index === chosen, click: () => press(index) }, name),
  );
  function press(index) {
    buttons.forEach((each, other) => each.setAttribute("aria-pressed", other === index));
    choose(index);
  }
  return Object.assign(html("div", { class: "choices", role: "group", "aria-label": label }, buttons), { press });
}

function slider(label, min, max, move) {
  return html("input", { type: "range", min, max, "aria-label": label, input: (event) => move(+event.target.value) });
}

/** `entries` are pairs of a cell's class and what it means. */
function legend(entries) {
  const item = ([kind, text]) => html("span", {}, html("i", { class: `swatch ${kind}` }), text);
  return html("p", { class: "legend" }, entries.filter(Boolean).map(item));
}

/** Eight hues, which neighbouring numbers do not share. */
const hue = (number) => [255, 150, 55, 330, 200, 100, 20, 295][number % 8];

// Tooltips

const tooltip = html("div", { id: "tooltip", role: "status", hidden: "" });

/** The first line is the heading. With no lines, the tooltip goes away. */
function showTip(element, lines) {
  tooltip.hidden = !lines;
  if (!lines) return;
  replace(
    tooltip,
    lines.map((text, index) => text && html(index ? "div" : "strong", {}, text)),
  );
  const cell = element.getBoundingClientRect();
  const { width, height } = tooltip.getBoundingClientRect();
  const left = clamp(cell.left + cell.width / 2 - width / 2, 4, document.documentElement.clientWidth - width - 4);
  tooltip.style.left = `${left}px`;
  tooltip.style.top = `${cell.top > height + 12 ? cell.top - height - 8 : cell.bottom + 8}px`;
}

/** `describe` gives the lines to show while the element is hovered over, tapped, or reached by keyboard. */
function withTip(element, describe) {
  return Object.assign(element, { describe });
}

function showTipOf(event) {
  let element = event.target;
  while (element && !element.describe) element = element.parentNode;
  showTip(element, element?.describe());
}

// The frame

const dialog = html("dialog", { click: (event) => event.target === dialog && dialog.close() });

function showDialog(title, ...body) {
  const close = button("×", "Close", () => dialog.close());
  replace(dialog, html("div", {}, html("header", {}, html("h2", {}, title), close), body));
  dialog.showModal();
}

function switchTheme() {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
}

/** Whether the element that has the focus needs this key for itself. */
function ownsKey(element, key) {
  if (element.matches("select")) return true;
  return element.matches("button, summary") && (key === " " || key === "Enter");
}

/**
 * Puts the page together. `keys` are rows of: how the keys are written, what they do, and an action for each.
 * `redraw` is called when the width changes, as it does when a notebook first shows its frame.
 */
function start({ controls = [], body, keys, remarks = [], redraw }) {
  const help = () => {
    const row = ([names, text]) =>
      html(
        "tr",
        {},
        html(
          "th",
          {},
          names.split(" ").map((name) => html("kbd", {}, name)),
        ),
        html("td", {}, text),
      );
    showDialog(
      "Keys",
      html("table", { class: "keys" }, keys.map(row)),
      remarks.map((text) => html("p", { class: "note" }, prose(text))),
    );
  };
  keys.push(
    ["Tab", "reach a picture; the arrows then visit its cells, and Esc leaves it", {}],
    ["i", "invert: light or dark", { i: switchTheme }],
    ["?", "these keys", { "?": help }],
  );
  const actions = Object.assign({}, ...keys.map((row) => row[2]));
  const tools = html(
    "div",
    { class: "tools" },
    button("◐", "Light or dark (i)", switchTheme),
    button("?", "Keys (?)", help),
  );
  const bar = html(
    "header",
    { class: "bar" },
    html("h1", {}, data.title),
    html("div", { class: "controls" }, controls),
    tools,
  );
  document.body.classList.add(data.kind);
  document.body.append(bar, body, tooltip, dialog);

  document.addEventListener("keydown", (event) => {
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
    if (isPlain && !dialog.open && Object.hasOwn(actions, event.key) && !ownsKey(event.target, event.key)) {
      event.preventDefault();
      showTip();
      actions[event.key]();
    }
  });
  let width = innerWidth;
  new ResizeObserver(() => {
    if (width !== innerWidth && redraw) setTimeout(redraw);
    width = innerWidth;
  }).observe(document.documentElement);
  document.addEventListener("pointerover", showTipOf);
  document.addEventListener("wheel", () => showTip(), { passive: true });
  document.addEventListener("touchmove", () => showTip(), { passive: true });
  // After a click on a button, Space should still reach the page.
  document.addEventListener("click", (event) => event.detail && event.target.closest?.("button")?.blur());
}

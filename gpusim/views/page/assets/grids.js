// Matrices of cells, drawn in SVG.
"use strict";

const CELL_HEIGHT = 22;
const CHARACTER_WIDTH = 7.3;
const cellWidth = (characters) => Math.max(CELL_HEIGHT, Math.ceil(characters * CHARACTER_WIDTH + 9));

/** One cell of a drawing: { text, kind, hue, tip, click }. */
function box(x, y, width, height, cell) {
  const style = cell.hue === undefined ? null : `--hue: ${cell.hue}`;
  const group = svg(
    "g",
    { class: `cell ${cell.kind ?? ""}`, style, click: cell.click },
    svg("rect", { x: x + 0.75, y: y + 0.75, width: width - 1.5, height: height - 1.5, rx: Math.min(2.5, height / 6) }),
    (cell.text ?? "") !== "" && svg("text", { x: x + width / 2, y: y + height / 2 }, cell.text),
  );
  return withTip(group, cell.tip);
}

function caption(x, y, text, kind = "") {
  return svg("text", { x, y, class: `caption ${kind}` }, text);
}

/**
 * A grid with numbered rows and columns. `cell(row, column)` describes each cell, as `box` takes it.
 * Returns its size, its elements, and its cells by row and column.
 */
function grid({ rows, columns, cell, width, height = CELL_HEIGHT, rowName = String, columnName = String }) {
  const described = range(rows).map((row) => range(columns).map((column) => cell(row, column)));
  width ??= cellWidth(Math.max(...described.flat().map(({ text }) => `${text ?? ""}`.length)));
  const longest = (count, name) => Math.max(...range(count).map((index) => name(index).length)) * 6.2;
  const [left, top] = [Math.max(longest(rows, rowName), 13) + 6, 15];
  // Where the cells are too small for every number, every second or fourth one is written.
  const stride = (needed, room) => 2 ** Math.max(0, Math.ceil(Math.log2(needed / room)));
  const [down, across] = [stride(11, height), stride(longest(columns, columnName) + 6.5, width)];
  const cells = described.map((row, r) =>
    row.map((each, c) => box(left + c * width, top + r * height, width, height, each)),
  );
  const elements = [
    range(rows).map((r) => r % down === 0 && caption(left - 4, top + (r + 0.5) * height, rowName(r), "end")),
    range(columns).map((c) => c % across === 0 && caption(left + (c + 0.5) * width, 7, columnName(c))),
    cells,
  ];
  return { width: left + columns * width, height: top + rows * height, left, top, elements, cells };
}

/** Lets the keyboard do what the pointer does: Tab reaches the grid, the arrows go from cell to cell, Enter clicks. */
function navigable(element, label, cells) {
  const [rows, columns] = [cells.length, cells[0].length];
  const visited = (grid) => grid.querySelector(".visited");
  function visit(grid, down, across) {
    const all = [...grid.querySelectorAll(".cell")];
    const at = Math.max(all.indexOf(visited(grid)), 0);
    const cell =
      all[
        clamp(Math.floor(at / columns) + down, 0, rows - 1) * columns + clamp((at % columns) + across, 0, columns - 1)
      ];
    all[at].classList.remove("visited");
    cell.classList.add("visited");
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
    showTip(cell, cell.describe?.());
  }
  function keydown(event) {
    const grid = event.currentTarget;
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (move) visit(grid, ...move);
    else if (event.key === "Enter") visited(grid)?.onclick?.();
    else if (event.key === "Escape") grid.blur();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
  function blur({ currentTarget: grid }) {
    if (visited(grid)) showTip();
    visited(grid)?.classList.remove("visited");
  }
  const focus = ({ currentTarget: grid }) => grid.matches(":focus-visible") && visit(grid, 0, 0);
  const mouseup = ({ currentTarget: grid }) => grid.blur(); // A click leaves the arrows to the page.
  return filled(element, { tabindex: 0, role: "application", "aria-label": label, keydown, focus, blur, mouseup }, []);
}

/** A grid as a drawing of its own. */
function matrix(label, options, scale) {
  const { width, height, elements, cells } = grid(options);
  return navigable(html("div", { class: "drawing" }, drawing(width, height, label, elements, scale)), label, cells);
}

/** Named grids, laid out as a textbook multiplies: A to the left of D, and B above it; or else stacked. */
function product(label, grids, { stacked = false, ...scale }) {
  const [gap, heading] = [14, 22];
  const { a, b, d } = grids;
  const below = (part) => part.height + heading + gap;
  const [x, y] = stacked ? [0, below(a) + below(b)] : [a.width + gap, below(b)];
  const placed = (part, left, top) =>
    svg(
      "g",
      { transform: `translate(${left} ${top})` },
      svg("text", { x: part.left, y: 10, class: "heading" }, part.name, svg("tspan", { dx: 8 }, part.note)),
      navigable(svg("g", { transform: `translate(0 ${heading})` }, part.elements), part.name, part.cells),
    );
  const [width, height] = [Math.max(a.width, x + b.width, x + d.width) + 2, y + heading + d.height + 2];
  const picture = drawing(
    width,
    height,
    label,
    [placed(a, 0, stacked ? 0 : y), placed(b, x, y - below(b)), placed(d, x, y)],
    scale,
  );
  picture.setAttribute("role", "group");
  return html("div", { class: height > 800 ? "drawing" : "drawing fits" }, picture);
}

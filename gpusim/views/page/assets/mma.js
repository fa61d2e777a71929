// `gpusim mma`: which lane holds each element, and how much of an MMA a GEMV uses.
"use strict";

const { m, n, k } = data.atom;
const holder = data.atom.threads > WARP_SIZE ? "thread" : "lane";
const state = { view: data.vectors ? 1 : 0, thread: data.thread, element: data.element, vectors: data.vectors ?? 1 };
const [side, figure] = [html("div", { class: "side" }), html("div", { class: "card figure" })];
const isTall = m > 32;
const rowHeight = isTall ? 14 : 17;

function sized(name, options) {
  const { rows, columns } = data.atom[name];
  const title = name === "c" ? "D" : name.toUpperCase();
  return { ...grid({ rows, columns, height: rowHeight, ...options }), name: title, note: `${rows} × ${columns}` };
}

// Who holds what

/** With one thread chosen, its elements; with one result chosen, the row and the column that feed it. */
function isPicked(name, row, column) {
  if (state.element)
    return (
      { a: row === state.element[0], b: column === state.element[1] }[name] ?? `${[row, column]}` === `${state.element}`
    );
  return state.thread === null || holderOf(data.atom[name], row, column)?.thread === state.thread;
}

function choose(thread, element = null) {
  const isSame = thread === state.thread && `${element}` === `${state.element}`;
  Object.assign(state, isSame ? { thread: null, element: null } : { thread, element });
  markPicked();
}

function explanation() {
  if (state.element) {
    const [row, column] = state.element;
    const from = (name, cells) =>
      data.atom[name].threads
        ? numbered(
            holder,
            cells.map((at) => holderOf(data.atom[name], ...at).thread),
          )
        : "shared memory";
    const [a, b] = [
      from(
        "a",
        range(k).map((i) => [row, i]),
      ),
      from(
        "b",
        range(k).map((i) => [i, column]),
      ),
    ];
    return `D[${row}, ${column}] is row ${row} of A, from ${a}, times column ${column} of B, from ${b}. It lands in ${from("c", [state.element])}.`;
  }
  if (state.thread === null)
    return `No ${holder} has a whole matrix: ${data.atom.threads} ${holder}s hold them jointly. Each cell has the number of its ${holder}.`;
  return `Only these are in ${holder} ${state.thread}, each marked with its register. Its results need a whole row of A and column of B.`;
}

const sentence = html("p", { class: "lead", role: "status" });
let ownership = {};
let pickers = [];

function markPicked() {
  for (const [name, { cells }] of Object.entries(ownership)) {
    cells.forEach((cellsOfRow, row) =>
      cellsOfRow.forEach((cell, column) => {
        const [picked, held] = [isPicked(name, row, column), holderOf(data.atom[name], row, column)];
        cell.classList.toggle("faded", !picked);
        cell.classList.toggle("picked", picked && (state.thread !== null || state.element !== null));
        if (held) cell.lastChild.textContent = held.thread === state.thread ? held.register : held.thread;
      }),
    );
  }
  pickers.forEach((picker, thread) => picker.setAttribute("aria-pressed", thread === state.thread));
  replace(sentence, explanation());
}

function ownedCell(name, row, column) {
  const held = holderOf(data.atom[name], row, column);
  return {
    ...(held ? { text: held.thread, kind: "tinted", hue: hue(held.thread >> 2) } : {}),
    tip: () => [
      `${name.replace("c", "d").toUpperCase()}[${row}, ${column}]`,
      ...whereHeld(data.atom, name, row, column),
    ],
    click: () => (name === "c" ? choose(null, [row, column]) : held && choose(held.thread)),
  };
}

function drawOwnership() {
  const width = cellWidth(k > 16 || n > 8 || isNarrow() ? `${data.atom.threads}`.length : 3);
  ownership = Object.fromEntries(
    [..."abc"].map((name) => [name, sized(name, { width, cell: (...at) => ownedCell(name, ...at) })]),
  );
  pickers = range(data.atom.threads).map((thread) =>
    html(
      "button",
      { class: "tinted", style: `--hue: ${hue(thread >> 2)}`, tabindex: -1, click: () => choose(thread) },
      thread,
    ),
  );
  const facts = data.facts.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]);
  replace(
    side,
    html("p", { class: "headline" }, "D = A B + C"),
    sentence,
    card(`Pick a ${holder}`, "or click a result in D", html("div", { class: `pickers of-${pickers.length}` }, pickers)),
    html("dl", {}, facts),
  );
  replace(
    figure,
    product(
      "The owner of each element",
      { a: ownership.a, b: ownership.b, d: ownership.c },
      { least: 0.55, most: 1.6, stacked: isNarrow() },
    ),
  );
  markPicked();
}

// Matrix times vectors

const vectorSlider = slider("N, the number of vectors", 1, data.runs.length, setVectors);
const live = Object.fromEntries(
  ["count", "verdict", "meter", "texts"].map((name) => [name, html("div", { class: name })]),
);

function setVectors(vectors) {
  state.vectors = vectorSlider.value = clamp(vectors, 1, data.runs.length);
  const run = data.runs[state.vectors - 1];
  const isUsed = (column) => range(m).some((row) => run.used[row * n + column]);
  const cell = (name, describe) => (row, column) => {
    const { note, ...rest } = describe(row, column);
    const element = `${name.replace("c", "d").toUpperCase()}[${row}, ${column}]`;
    return { ...rest, tip: () => [element, note, ...whereHeld(data.atom, name, row, column)] };
  };
  const vector = (_, column) =>
    isUsed(column) ? { kind: "used", note: `part of vector ${column}` } : { kind: "wasted", note: "filler" };
  const result = (row, column) => {
    const [value, used] = [run.results[row * n + column], run.used[row * n + column]];
    return {
      text: isTall || isNarrow() ? "" : value,
      kind: used ? "used" : "wasted",
      note: `${value}, ${used ? "stored in y" : "computed, and thrown away"}`,
    };
  };
  const [width, height] = [isNarrow() ? 24 : cellWidth(6), isTall ? 7 : rowHeight];
  const grids = {
    a: sized("a", {
      width: isNarrow() ? 11 : 19,
      height,
      cell: cell("a", () => ({ kind: "operand", note: "part of the matrix" })),
    }),
    b: sized("b", {
      width,
      height: isTall ? 7 : 11,
      cell: cell("b", vector),
      columnName: (column) => (isUsed(column) ? `x${column}` : isNarrow() ? "–" : "filler"),
    }),
    d: sized("c", { width, height, cell: cell("c", result) }),
  };
  replace(
    figure,
    product(run.verdict, grids, { least: 0.4, most: 1.6 }),
    legend([
      ["used", "reaches y"],
      ["wasted", "computed, and thrown away"],
    ]),
  );
  replace(live.count, `N = ${plural(state.vectors, "vector")}`);
  replace(live.verdict, html("p", { class: "headline", role: "status" }, run.verdict));
  replace(
    live.meter,
    range(n).map((column) => html("i", { class: `swatch ${isUsed(column) ? "used" : "wasted"}` })),
  );
  const notes = [
    ["Measured", run.measurement],
    ["What to do", run.remedy],
  ];
  replace(
    live.texts,
    html("p", { class: "lead" }, run.reason),
    html(
      "dl",
      {},
      notes.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
    ),
  );
}

function drawWaste() {
  replace(side, live.verdict, live.meter, html("label", { class: "card dial" }, live.count, vectorSlider), live.texts);
  setVectors(state.vectors);
}

// The page

function showView(view) {
  state.view = view;
  [drawOwnership, drawWaste][view]();
}

function move(direction) {
  if (state.view) setVectors(state.vectors + direction);
  else choose(((state.thread ?? (direction > 0 ? -1 : 0)) + direction + data.atom.threads) % data.atom.threads);
}

const views = choices("Picture", ["Who holds what", "Matrix × vectors"], state.view, showView);
const [next, previous] = [() => move(1), () => move(-1)];
start({
  controls: data.runs.length ? views : [],
  body: html("main", {}, side, figure),
  redraw: () => showView(state.view),
  keys: [
    [
      "→ ←",
      `next or previous ${holder}${data.runs.length ? "; or one vector more or fewer" : ""}`,
      { ArrowRight: next, ArrowLeft: previous },
    ],
    ["Esc", `show every ${holder} again`, { Escape: () => state.view || choose(null) }],
    ...(data.runs.length ? [["v", "the other picture", { v: () => views.press(1 - state.view) }]] : []),
  ],
});
showView(state.view);

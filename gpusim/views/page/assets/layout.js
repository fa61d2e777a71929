// `gpusim layout`: the offset at each coordinate, or the thread that holds each element of a tile.
"use strict";

const at = (row, column) => row * data.columns + column;
const isPartition = "holders" in data;
const offsetsOf = (swizzled) => (swizzled || !data.unswizzled ? data.offsets : data.unswizzled);
const state = { swizzled: true, chosen: data.thread ?? null };
const figure = html("div", { class: "card figure" });
const readout = html("output", { class: "count" });
let cells = [];

/** What the slider goes through: the threads, or the offsets in the order of memory. */
const stops = () => (isPartition ? range(data.threads) : [...new Set(offsetsOf(state.swizzled))].sort((a, b) => a - b));

function offsetCell(row, column) {
  const offset = offsetsOf(state.swizzled)[at(row, column)];
  const before = data.unswizzled?.[at(row, column)] ?? offset;
  // A swizzle's colour is the field of bits that it changes; otherwise the colour runs with the offset.
  const [base, bits] = data.swizzle ?? [];
  const color = data.swizzle
    ? hue(Math.floor(offset / 2 ** base) & (2 ** bits - 1))
    : 265 - (225 * (offset - lowest)) / (highest - lowest || 1);
  const tip = () => [
    `(${row}, ${column * data.column_step}) → offset ${offset}`,
    before !== offset && `the swizzle moved it from ${before}`,
  ];
  return {
    text: offset,
    kind: "tinted",
    hue: color,
    tip,
    click: () => choose(offset === state.chosen ? null : offset),
  };
}

function partitionCell(row, column) {
  const holders = data.holders[at(row, column)];
  const [thread, value] = holders[0] ?? [];
  const describe = ([each, index]) =>
    `thread ${each} (warp ${Math.floor(each / WARP_SIZE)}, lane ${each % WARP_SIZE}), value ${index}`;
  const more = holders.length > 6 && `and ${holders.length - 6} more`;
  const tip = () => [
    `(${row}, ${column})`,
    ...(holders.length ? holders.slice(0, 6).map(describe) : ["no thread holds it"]),
    more,
  ];
  if (!holders.length) return { tip };
  return {
    text: `T${thread}V${value}`,
    kind: "tinted",
    hue: hue(thread),
    tip,
    click: () => choose(thread === state.chosen ? null : thread),
  };
}

/** Null shows everything. */
function choose(chosen) {
  state.chosen = chosen;
  cells.flat().forEach((cell, index) => {
    const held = isPartition && data.holders[index].find(([thread]) => chosen === null || thread === chosen);
    const isChosen = isPartition ? Boolean(held) : offsetsOf(state.swizzled)[index] === chosen;
    const isPassed = !isPartition && offsetsOf(state.swizzled)[index] < chosen;
    if (held) cell.lastChild.textContent = `T${held[0]}V${held[1]}`;
    cell.classList.toggle("picked", chosen !== null && isChosen);
    cell.classList.toggle("faded", chosen !== null && !isChosen && !isPassed);
  });
  dial.value = stops().indexOf(chosen);
  const noun = isPartition ? "thread" : "offset";
  replace(readout, chosen === null ? `Every ${noun}` : `${noun[0].toUpperCase()}${noun.slice(1)} ${chosen}`);
}

function draw() {
  const { rows, columns } = data;
  const columnName = (column) => `${column * (data.column_step ?? 1)}`;
  const width = isPartition ? cellWidth(`T${data.threads - 1}V${data.values - 1}`.length) : undefined;
  const picture = matrix(
    data.title,
    { rows, columns, columnName, width, cell: isPartition ? partitionCell : offsetCell },
    { least: 0.6, most: 1.9 },
  );
  picture.classList.toggle("fits", rows <= 24);
  replace(figure, picture);
  const found = [...picture.querySelectorAll(".cell")];
  cells = range(rows).map((row) => found.slice(row * columns, (row + 1) * columns));
  dial.max = stops().length - 1;
  choose(stops().includes(state.chosen) ? state.chosen : null);
}

const [lowest, highest] = isPartition ? [] : [Math.min(...data.offsets), Math.max(...data.offsets)];
const goTo = (stop) => choose(stops()[Math.min(stop, stops().length - 1)] ?? null);
const dial = slider(isPartition ? "Thread" : "Offset", -1, 0, goTo);
const swizzles = choices(
  "Swizzle",
  ["Before the swizzle", "After it"],
  1,
  (index) => ((state.swizzled = index === 1), draw()),
);
start({
  controls: data.swizzle ? swizzles : [],
  body: html(
    "main",
    {},
    html("p", { class: "lead" }, prose(data.text)),
    html("label", { class: "card dial" }, readout, dial),
    figure,
  ),
  keys: [
    [
      "→ ←",
      isPartition ? "next or previous thread" : "walk through memory, an offset at a time",
      { ArrowRight: () => goTo(+dial.value + 1), ArrowLeft: () => goTo(+dial.value - 1) },
    ],
    ["Esc", "show everything again", { Escape: () => choose(null) }],
    ...(data.swizzle
      ? [["v", "before or after the swizzle", { v: () => swizzles.press(state.swizzled ? 0 : 1) }]]
      : []),
  ],
});
draw();

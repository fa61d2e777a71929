// An array as it is after a step, and which threads of the block read and wrote its cells.
"use strict";

const WIDEST_WITH_VALUES = 900;

/** A flat index as "[2, 5]". */
function subscript(shape, element) {
  const indices = shape.map(
    (extent, axis) => Math.floor(element / shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % extent,
  );
  return shape.length ? `[${indices.join(", ")}]` : "";
}

/** A float with fewer digits, for a narrow cell. The tooltip has them all. */
function tiny(index) {
  if (index === null) return "";
  const text = compact(index);
  const number = Number(data.values[index][0]);
  if (cursor.notation !== "decimal" || text.length <= 5 || !Number.isFinite(number) || /^-?\d+$/.test(text))
    return text;
  const size = Math.abs(number);
  return size >= 0.005 && size < 1e4
    ? number.toFixed(size < 10 ? 2 : size < 100 ? 1 : 0)
    : number.toExponential(0).replace("+", "");
}

/** The threads of a touch, with this warp's as lanes too. */
function whoTouched(verb, threads) {
  const lanes = threads.filter((thread) => thread >> 5 === cursor.warp.warp).map((thread) => thread % WARP_SIZE);
  return (
    threads.length > 0 &&
    `${verb} by ${numbered("thread", threads)}${lanes.length ? ` (this warp's ${numbered("lane", lanes)})` : ""}`
  );
}

function arrayCard(picture) {
  const {
    name,
    space,
    type,
    shape,
    row_length,
    rows,
    columns: [first, columns],
    thread,
  } = data.windows[picture.window];
  const size = shape.reduce((a, b) => a * b, 1);
  const contents = picture.contents.map((row) => data.rows[row]);
  const texts = contents.map((row) => row.map(tiny));
  const width = cellWidth(cursor.showsThreads ? 3 : Math.max(3, ...texts.flat().map((text) => text.length))) - 4;
  const hasValues = width * columns <= WIDEST_WITH_VALUES;
  const [seen, me] = [new Set(), cursor.warp.warp * WARP_SIZE + cursor.lane];

  const cell = (row, column) => {
    const [element, value] = [rows[row] * row_length + first + column, contents[row][column]];
    if (element >= size) return { kind: "outside" };
    const [readers, writers] = [picture.reads, picture.writes].map(
      (touches) => data.groups[data.touches[touches]?.[element]] ?? [],
    );
    const threads = writers.length ? writers : readers;
    const ours = threads.find((each) => each >> 5 === cursor.warp.warp);
    const touch = threads.length ? `${writers.length ? "written" : "read"}${ours === undefined ? "" : " ours"}` : "";
    const state = value === null ? "unwritten" : ({ "?": "garbage", "…": "in-flight" }[data.values[value][0]] ?? "");
    const picked = readers.includes(me) || writers.includes(me);
    seen
      .add(touch)
      .add(state)
      .add(picked && "picked");
    return {
      text: !hasValues ? "" : cursor.showsThreads ? threads[0] : texts[row][column],
      kind: `${touch} ${state} ${picked ? "picked" : ""}`,
      tip: () => [
        `${name}${subscript(shape, element)}${state ? ":" : " ="} ${inFull(value)}`,
        whoTouched("read", readers),
        whoTouched("written", writers),
      ],
      click: () => threads.length && chooseThread(ours ?? threads[0]),
    };
  };
  const rowName = (row) =>
    shape.length > 1 ? subscript(shape.slice(0, -1), rows[row]).slice(1, -1) : `${rows[row] * row_length}`;
  const small = { width: clamp(580 / columns, 9, 18), height: clamp(230 / rows.length, 7, 13) };
  const sizes = hasValues ? { width, height: rows.length > 4 ? 14.5 : 22 } : small;
  const columnName = (column) => `${shape.length > 1 || rows.length === 1 ? "" : "+"}${first + column}`;
  const table = matrix(
    name,
    { rows: rows.length, columns, cell, rowName, columnName, ...sizes },
    { least: 0.55, most: 1 },
  );

  const key = [
    ["read ours", "read by this warp"],
    ["read", "read by other warps"],
    ["written ours", "written by this warp"],
    ["written", "written by other warps"],
    ["picked", `lane ${cursor.lane}`],
    ["unwritten", "never written"],
    ["garbage", "made from an undefined value"],
    ["in-flight", "a copy is on its way"],
  ].filter(([kind]) => seen.has(kind));
  const facts = [
    `${space} ${type}${shape.length ? `[${shape.join(", ")}]` : ""}`,
    thread !== null && `thread ${thread}'s copy`,
    cursor.showsThreads && hasValues && "the first thread to touch each cell",
    rows.length * columns < size && "part of it",
    picture.unseen > 0 && `${plural(picture.unseen, "touched element")} not shown`,
  ];
  const element = card(html("code", {}, name), facts.filter(Boolean).join(", "), table);
  element.firstChild.append(legend(key));
  element.classList.add("array");
  return element;
}

/** Those that the step touches, and the others. */
function arrayCards(moment) {
  const pictures = moment.arrays.map((index) => data.pictures[index]);
  const isTouched = ({ reads, writes }) => reads !== null || writes !== null;
  return {
    touched: pictures.filter(isTouched).map(arrayCard),
    others: pictures.filter((each) => !isTouched(each)).map(arrayCard),
  };
}

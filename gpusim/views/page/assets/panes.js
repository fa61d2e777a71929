// The panes that are always there: the source, the lanes, and the chosen lane's variables.
"use strict";

const sourcePane = {
  title: html("div", { class: "stack" }),
  code: html("div", { class: "code" }),
  file: null,
  rows: new Map(),
};
const ptxPane = html("pre", { class: "ptx" });

function drawFile(index) {
  const { lines, flagged } = data.files[index];
  const row = ([number, tokens]) =>
    html(
      "div",
      {
        class: classes({
          line: true,
          flagged: flagged.includes(+number),
          "after-gap": +number > 1 && !(number - 1 in lines),
        }),
        click: () => goToLine(+number, index),
      },
      html("span", { class: "gutter", click: (event) => (event.stopPropagation(), toggleBreakpoint(+number)) }, number),
      tokens.map(([kind, text]) => html("span", { class: kind }, text)),
    );
  sourcePane.file = index;
  sourcePane.rows = new Map(Object.entries(lines).map((line) => [+line[0], row(line)]));
  const missing = html("p", { class: "note" }, "The text of this file is not to be had. Press x for its PTX.");
  replace(sourcePane.code, sourcePane.rows.size ? [...sourcePane.rows.values()] : missing);
}

/** Scrolls only the pane, and only if the row is near its edge or beyond. */
function reveal(pane, row) {
  const [top, margin] = [row.offsetTop - pane.scrollTop, Math.min(2 * row.offsetHeight, pane.clientHeight / 4)];
  if (top < margin || top + row.offsetHeight > pane.clientHeight - margin) {
    pane.scrollTop = row.offsetTop - (pane.clientHeight - row.offsetHeight) / 2;
  }
}

function drawSource(moment) {
  const stack = data.stacks[moment.stack];
  const [file, line] = stack[cursor.call];
  const call = ([inFile, onLine, name], depth) => {
    const text = [name && html("b", {}, `${name} `), `${data.files[inFile].name}:${onLine}`];
    const choose = () => setView({ call: depth });
    return stack.length > 1
      ? html("button", { "aria-pressed": depth === cursor.call, click: choose }, text)
      : html("span", {}, text);
  };
  replace(sourcePane.title, stack.map(call).reverse());
  if (file !== sourcePane.file) drawFile(file);
  for (const [number, row] of sourcePane.rows) {
    row.classList.toggle("current", number === line);
    row.classList.toggle("breakpoint", cursor.breakpoints.has(`${file}:${number}`));
  }

  ptxPane.hidden = !cursor.showsPtx;
  const instructions = cursor.showsPtx ? data.texts[currentStep().ptx].split("\n") : [];
  replace(
    ptxPane,
    instructions.map((text, index) => html("div", { class: classes({ current: index === cursor.instruction }) }, text)),
  );
  if (cursor.showsPtx) reveal(ptxPane, ptxPane.children[cursor.instruction ?? 0]);
  const row = sourcePane.rows.get(line);
  if (row) reveal(sourcePane.code, row);
}

const registerOf = (variable) => (variable?.register ? `, register ${variable.register}` : "");

function lanesCard(moment) {
  const [states, variable] = [statesOf(moment), focusedVariable(moment)];
  const values = variable ? data.rows[variable.values] : [];
  const texts = range(WARP_SIZE).map((lane) => (variable ? written(values[lane]) : ""));
  const tile = (lane) => {
    const changed = isChanged(moment, variable, lane);
    const element = html(
      "div",
      {
        class: classes({ lane: true, [states[lane]]: true, changed, chosen: lane === cursor.lane }),
        click: () => chooseLane(lane),
      },
      html("small", {}, lane, html("span", {}, states[lane] !== "active" && STATES[states[lane]][0])),
      html("span", { class: "value" }, texts[lane]),
    );
    const where = `lane ${lane}${registerOf(variable)}`;
    return withTip(element, () => [
      variable && `${variable.name} = ${inFull(values[lane])}`,
      where,
      `thread ${cursor.warp.warp * WARP_SIZE + lane}, ${STATES[states[lane]][1]}`,
    ]);
  };
  const counts = Object.entries(STATES).map(([state, [mark, name]]) => [
    mark,
    states.filter((each) => each === state).length,
    name,
  ]);
  const note = counts
    .filter(([, count]) => count)
    .map((words) => words.join(" "))
    .join("   ");
  const longest = Math.max(...texts.map((text) => text.length));
  const across = longest > 32 ? 1 : longest > 16 ? 2 : longest > 8 ? 4 : 8;
  const title = variable ? [html("code", {}, variable.name), " in each lane"] : "lanes";
  return card(
    title,
    note,
    html(
      "div",
      { class: "lanes", style: `--across: ${across}; --longest: ${longest || 1}` },
      range(WARP_SIZE).map(tile),
    ),
  );
}

function variablesCard(moment) {
  const focused = focusedVariable(moment);
  const chip = (variable) => {
    const value = data.rows[variable.values][cursor.lane];
    const changed = isChanged(moment, variable, cursor.lane);
    const element = html(
      "button",
      {
        class: classes({ chip: true, changed }),
        tabindex: -1,
        "aria-pressed": variable === focused,
        click: () => chooseVariable(variable.name),
      },
      html("b", {}, variable.name),
      html("small", {}, variable.type),
      written(value),
    );
    return withTip(element, () => [
      `${variable.name} = ${inFull(value)}`,
      `lane ${cursor.lane}${registerOf(variable)}`,
    ]);
  };
  const more =
    moment.more_variables > 0 &&
    html("span", { class: "note" }, `and ${moment.more_variables} older ones, which are left out`);
  const chips = moment.variables.length ? variablesOf(moment).map(chip) : html("span", { class: "note" }, "none yet");
  return html("section", { class: "card variables" }, html("h2", {}, `lane ${cursor.lane}`), chips, more);
}

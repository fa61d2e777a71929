// `gpusim step`: its keys and controls, and the page around the panes.
"use strict";

const LANDMARKS = {
  shuffle: "a shuffle",
  mma: "an MMA",
  barrier: "a barrier",
  copy: "a bulk copy",
  breakpoint: "a breakpoint",
  fault: "the fault",
};

// Dialogs

/** It is no form, since a notebook's frame may not submit one. */
function askForNumber(title, go) {
  function done() {
    dialog.close();
    if (input.value) go(Math.round(+input.value));
  }
  function keydown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation(); // The page has a use of its own for Enter.
    done();
  }
  const input = html("input", { type: "number", min: 1, autofocus: "", "aria-label": title, keydown });
  showDialog(title, html("p", {}, input, " ", button("Go", "Go", done)));
}

function showFindings() {
  const none = `No faults, races, undefined values or divergent barriers in the recorded run of block ${data.block}. \`gpusim check\` covers the whole grid.`;
  showDialog(
    "What the checks found",
    data.findings.length ? range(data.findings.length).map(findingElement) : html("p", {}, prose(none)),
  );
}

// Drawing

const sentence = html("p", { class: "sentence", role: "status" });
const position = html("output", { class: "position" });
const marks = html("div", { class: "marks" });
const stepSlider = slider("Step", 0, 0, (step) => paused(goToStep, step)());
const playButton = button("Play", "Play or pause (Space)", () => play(!player));
const ptxButton = button("PTX", "Show this line's PTX (x)", () => setView({ showsPtx: !cursor.showsPtx }));
const warpChoice = html(
  "select",
  { "aria-label": "Warp", change: (event) => (chooseWarp(event.target.selectedIndex), event.target.blur()) },
  data.warps.map(({ warp }) => html("option", {}, `warp ${warp}`)),
);
const notations = choices("Notation", NOTATIONS, 0, (index) => setView({ notation: NOTATIONS[index] }));
const [lanePanes, closeUpPane] = [html("div", { class: "lane-panes" }), html("div", { class: "close-ups" })];

function say(message) {
  replace(sentence, html("span", { class: "bad" }, prose(message)));
}

/** Under the slider, a mark for each step that n and p stop at. */
function drawMarks() {
  const { steps } = cursor.warp;
  const mark = ({ landmark }, step) => {
    const element = html("i", {
      class: landmark,
      style: `left: ${(100 * step) / (steps.length - 1 || 1)}%`,
      click: () => goToStep(step),
    });
    return withTip(element, () => [`step ${cursor.warp.first + step + 1}`, LANDMARKS[landmark] ?? landmark]);
  };
  replace(
    marks,
    steps.map((step, index) => step.landmark && mark(step, index)),
  );
  stepSlider.max = steps.length - 1;
  warpChoice.selectedIndex = data.warps.indexOf(cursor.warp);
}

function draw() {
  const [moment, { first, total }] = [currentMoment(), cursor.warp];
  const text = data.texts[moment.sentences[cursor.lane] ?? moment.sentences[0]];
  replace(sentence, html("span", { class: classes({ bad: currentStep().landmark === "fault" }) }, prose(text)));
  const within = moment === currentStep() ? "" : `, instruction ${cursor.instruction + 1}`;
  replace(position, `step ${first + cursor.step + 1} of ${total}${within}`);
  stepSlider.value = cursor.step;
  stepSlider.setAttribute("aria-valuetext", position.textContent);
  ptxButton.setAttribute("aria-pressed", cursor.showsPtx);
  update(lanePanes, lanesCard(moment), variablesCard(moment));
  update(closeUpPane, closeUps(moment));
  drawSource(moment);
  const focused = lanePanes.querySelector("[aria-pressed=true]");
  if (focused) reveal(lanePanes.lastChild, focused);
}

// The page

const stepBy = (direction) => goToStep(cursor.step + direction);
const warpBy = (direction) => chooseWarp(data.warps.indexOf(cursor.warp) + direction);
const laneBy = (direction) => chooseLane(cursor.lane + direction);
const scrollCloseUps = (direction) =>
  (closeUpPane.scrollHeight > closeUpPane.clientHeight ? closeUpPane : window).scrollBy(
    0,
    (direction * innerHeight) / 3,
  );
const showTable = () => showDialog(position.textContent, tableCard(currentMoment()));
const inTerminal = (what, command) => () =>
  say(`${what} needs the simulator, which a page does not have. Run \`${command}\`.`);

const KEYS = [
  ["→ ←", "next or previous source line", { ArrowRight: paused(stepBy, 1), ArrowLeft: paused(stepBy, -1) }],
  [
    ". ,",
    "next or previous PTX instruction",
    { ".": paused(moveByInstruction, 1), ",": paused(moveByInstruction, -1) },
  ],
  [
    "] [ u",
    "step over calls, forwards or back; step out",
    { "]": paused(moveOver, 1), "[": paused(moveOver, -1), u: paused(moveOver, 1, true) },
  ],
  [
    "n p",
    "next or previous shuffle, MMA, barrier or breakpoint",
    { n: paused(moveToLandmark, 1), p: paused(moveToLandmark, -1) },
  ],
  [
    "l g",
    "go to a line, or to a step number; or click the line",
    { l: paused(askForNumber, "Go to line", goToLine), g: paused(askForNumber, "Go to step", goToStepNumber) },
  ],
  [
    "k r R d",
    "set a breakpoint; run to the next or the previous; delete all",
    {
      k: paused(askForNumber, "Break at line", breakAt),
      r: paused(runToBreakpoint, 1),
      R: paused(runToBreakpoint, -1),
      d: () => setView({ breakpoints: new Set() }),
    },
  ],
  ["Home End", "first or last step", { Home: paused(goToStep, 0), End: paused(goToStep, Infinity) }],
  ["Space", "play or pause", { " ": () => play(!player) }],
  ["↓ ↑", "choose the lane; or click it", { ArrowDown: () => laneBy(1), ArrowUp: () => laneBy(-1) }],
  ["w W", "next or previous warp", { w: () => warpBy(1), W: () => warpBy(-1) }],
  [
    "v V",
    "show another variable in the lanes; or click it",
    { v: () => moveByVariable(1), V: () => moveByVariable(-1) },
  ],
  [
    "f",
    "decimal, hex or bits",
    { f: () => notations.press((NOTATIONS.indexOf(cursor.notation) + 1) % NOTATIONS.length) },
  ],
  ["x", "show or hide this line's PTX", { x: () => ptxButton.click() }],
  ["t", "values or threads in the arrays", { t: () => setView({ showsThreads: !cursor.showsThreads }) }],
  ["PgDn PgUp", "scroll the close-ups", { PageDown: () => scrollCloseUps(1), PageUp: () => scrollCloseUps(-1) }],
  ["s Enter", "every lane's variables", { s: showTable, Enter: showTable }],
  ["m", "scroll to the arrays", { m: () => closeUpPane.querySelector(".array")?.scrollIntoView({ block: "nearest" }) }],
  ["c", "what the checks found", { c: showFindings }],
  [
    "b o y e a",
    "another block, the counters, why, expressions and watches: only in the terminal",
    {
      b: inTerminal("Another block", "gpusim step --at-block N"),
      o: inTerminal("Counting", "gpusim profile"),
      y: inTerminal("Explaining a value", "gpusim why"),
      e: inTerminal("An expression", "gpusim step --print EXPRESSION"),
      a: inTerminal("A watch", "gpusim step"),
    },
  ],
];

const build = html(
  "span",
  { class: classes({ differs: data.build_note }) },
  data.build,
  data.differs && ": its results differ",
);
if (data.build_note) withTip(build, () => [null, data.build_note.replaceAll("`", "")]);
const whereabouts = html(
  "span",
  { class: "note" },
  `block ${data.block} of ${data.blocks.toLocaleString("en")}`,
  data.build && [", ", build],
);
const findingsButton = html("button", { class: "alarm", click: showFindings }, plural(data.findings.length, "finding"));
const transport = html(
  "div",
  { class: "transport" },
  html(
    "div",
    { class: "tools" },
    button("‹", "Previous line (←)", paused(stepBy, -1)),
    playButton,
    button("›", "Next line (→)", paused(stepBy, 1)),
    button("»", "Next shuffle, MMA or barrier (n)", paused(moveToLandmark, 1)),
  ),
  html("div", { class: "track" }, stepSlider, marks),
  position,
);
const source = html(
  "section",
  { class: "card source" },
  html("header", {}, sourcePane.title, ptxButton),
  sourcePane.code,
  ptxPane,
);
start({
  controls: [whereabouts, warpChoice, notations, data.findings.length > 0 && findingsButton],
  body: html(
    "main",
    {},
    data.cuts.length > 0 && html("p", { class: "cuts" }, prose(data.cuts.join(" "))),
    transport,
    sentence,
    html("div", { class: "panes" }, html("div", { class: "left" }, source, lanePanes), closeUpPane),
  ),
  keys: KEYS,
  redraw: draw,
  remarks: [data.build_note, ...data.simplified].filter(Boolean),
});
drawMarks();
goToStep(data.start[1] - cursor.warp.first);

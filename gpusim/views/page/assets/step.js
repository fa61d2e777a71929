// `gpusim step`: the ways to move, their keys and controls, and the page around the panes.
"use strict";

const PLAY_MILLISECONDS = 700;
const LANDMARKS = { shuffle: "a shuffle", mma: "an MMA", barrier: "a barrier", breakpoint: "a breakpoint", fault: "the fault" };
let player = null;

// Moving

function goToStep(step, instruction = null) {
  Object.assign(cursor, { step: clamp(step, 0, cursor.warp.steps.length - 1), instruction, call: 0 });
  showTip(); // It would be about the step that is left.
  draw();
  closeUpPane.scrollTop = 0;
}

/** The number is the one that is shown, and that the terminal shows. */
function goToStepNumber(number) {
  const { first, total, steps } = cursor.warp;
  const step = clamp(number, 1, total) - 1 - first;
  if (steps[step]) goToStep(step);
  else say(`Step ${number} is not on this page. Save another with \`--step ${number}\`.`);
}

function moveByInstruction(direction) {
  const { steps } = cursor.warp;
  const count = (step) => steps[step].instructions.length || 1;
  const next = (cursor.instruction ?? count(cursor.step) - 1) + direction;
  const step = cursor.step + (next < 0 ? -1 : next >= count(cursor.step) ? 1 : 0);
  if (!steps[step]) return;
  cursor.showsPtx = true;
  if (!steps[step].instructions.length && data.texts[steps[step].ptx].includes("\n")) {
    return say("This recording is too long to step through by instruction here. The terminal's stepper can.");
  }
  goToStep(step, step === cursor.step ? next : direction > 0 ? 0 : count(step) - 1);
}

/** To the nearest step in that direction that passes the test. */
function moveTo(direction, test, otherwise) {
  const { steps } = cursor.warp;
  for (let step = cursor.step + direction; steps[step]; step += direction) {
    if (test(steps[step])) return goToStep(step);
  }
  say(otherwise);
}

function moveToLandmark(direction) {
  moveTo(direction, (step) => step.landmark, `There is no ${direction > 0 ? "later" : "earlier"} shuffle, MMA or barrier.`);
}

/** To the next step of this function or of its callers, past any calls. With `out`, of its callers only. */
function moveOver(direction, out = false) {
  const depth = (step) => data.stacks[step.stack].length;
  const deepest = depth(currentStep()) - out;
  moveTo(direction, (step) => depth(step) <= deepest, `There is no ${direction > 0 ? "later" : "earlier"} line ${out ? "of a caller" : "outside the calls"}.`);
}

function toggleBreakpoint(line) {
  const place = `${sourcePane.file}:${line}`;
  if (!cursor.breakpoints.delete(place)) cursor.breakpoints.add(place);
  drawSource(currentMoment());
}

function runToBreakpoint(direction) {
  const stops = (step) => cursor.breakpoints.has(data.stacks[step.stack][0].slice(0, 2).join(":"));
  const none = `No ${direction > 0 ? "later" : "earlier"} step of this warp meets a breakpoint.`;
  moveTo(direction, stops, cursor.breakpoints.size ? none : "There is nothing to run to: k, or a click on a line's number, sets a breakpoint.");
}

/** Sets a breakpoint, and runs to it. */
function breakAt(line) {
  cursor.breakpoints.add(`${sourcePane.file}:${line}`);
  goToLine(line);
}

/** The next time that it runs, starting again from the top if need be. */
function goToLine(line, file = sourcePane.file) {
  const { steps } = cursor.warp;
  const order = range(steps.length).map((offset) => (cursor.step + 1 + offset) % steps.length);
  const isThere = (step) => data.stacks[steps[step].stack].some((call) => call[0] === file && call[1] === line);
  const found = order.find(isThere);
  if (found === undefined) say(`This warp ${steps.length < cursor.warp.total ? "does not run" : "never runs"} line ${line} on this page.`);
  else goToStep(found);
}

/** At the same point in the run, or the nearest after it. */
function chooseWarp(index) {
  const { event } = currentMoment();
  cursor.warp = data.warps.at(index % data.warps.length);
  const step = cursor.warp.steps.findIndex((each) => each.event >= event);
  drawMarks();
  goToStep(step < 0 ? Infinity : step);
}

function chooseLane(lane) {
  cursor.lane = (lane + WARP_SIZE) % WARP_SIZE;
  draw();
}

/** In its own warp, if the page has that. */
function chooseThread(thread) {
  const index = data.warps.findIndex(({ warp }) => warp === thread >> 5);
  if (index < 0) return say(`Thread ${thread} is in warp ${thread >> 5}, which is not on this page.`);
  cursor.lane = thread % WARP_SIZE;
  if (data.warps[index] === cursor.warp) draw();
  else chooseWarp(index);
}

/** Choosing it again goes back to following the newest. */
function chooseVariable(name) {
  cursor.variable = name === cursor.variable ? null : name;
  draw();
}

function moveByVariable(direction) {
  const variables = variablesOf(currentMoment());
  const next = variables.at((variables.indexOf(focusedVariable(currentMoment())) + direction) % variables.length);
  if (next) chooseVariable(next.name);
}

function play(playing) {
  clearInterval(player);
  const isAtEnd = () => cursor.step === cursor.warp.steps.length - 1;
  if (playing && isAtEnd()) goToStep(0);
  player = playing ? setInterval(() => (goToStep(cursor.step + 1), isAtEnd() && play(false)), PLAY_MILLISECONDS) : null;
  replace(playButton, playing ? "Pause" : "Play");
}

// Dialogs

/** It is no form, since a notebook's frame may not submit one. */
function askForNumber(title, go) {
  const done = () => (dialog.close(), input.value && go(Math.round(+input.value)));
  const keydown = (event) => event.key === "Enter" && (event.preventDefault(), event.stopPropagation(), done());
  const input = html("input", { type: "number", min: 1, autofocus: "", "aria-label": title, keydown });
  showDialog(title, html("p", {}, input, " ", button("Go", "Go", done)));
}

function showFindings() {
  const none = `No faults, races, undefined values or divergent barriers in the recorded run of block ${data.block}. \`gpusim check\` covers the whole grid.`;
  showDialog("What the checks found", data.findings.length ? range(data.findings.length).map(findingElement) : html("p", {}, prose(none)));
}

// Drawing

const sentence = html("p", { class: "sentence", role: "status" });
const position = html("output", { class: "position" });
const marks = html("div", { class: "marks" });
const stepSlider = slider("Step", 0, 0, (step) => (play(false), goToStep(step)));
const playButton = button("Play", "Play or pause (Space)", () => play(!player));
const ptxButton = button("PTX", "Show this line's PTX (x)", () => ((cursor.showsPtx = !cursor.showsPtx), draw()));
const warpChoice = html(
  "select",
  { "aria-label": "Warp", change: (event) => (chooseWarp(event.target.selectedIndex), event.target.blur()) },
  data.warps.map(({ warp }) => html("option", {}, `warp ${warp}`)),
);
const notations = choices("Notation", NOTATIONS, 0, (index) => ((cursor.notation = NOTATIONS[index]), draw()));
const [lanePanes, closeUpPane] = [html("div", { class: "lane-panes" }), html("div", { class: "close-ups" })];

function say(message) {
  replace(sentence, html("span", { class: "bad" }, prose(message)));
}

/** Under the slider, a mark for each step that n and p stop at. */
function drawMarks() {
  const { steps } = cursor.warp;
  const mark = ({ landmark }, step) => {
    const element = html("i", { class: landmark, style: `left: ${(100 * step) / (steps.length - 1 || 1)}%`, click: () => goToStep(step) });
    return withTip(element, () => [`step ${cursor.warp.first + step + 1}`, LANDMARKS[landmark] ?? landmark]);
  };
  replace(marks, steps.map((step, index) => step.landmark && mark(step, index)));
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

const paused = (action, ...values) => () => (play(false), action(...values));
const stepBy = (direction) => goToStep(cursor.step + direction);
const warpBy = (direction) => chooseWarp(data.warps.indexOf(cursor.warp) + direction);
const laneBy = (direction) => chooseLane(cursor.lane + direction);
const scrollCloseUps = (direction) => (closeUpPane.scrollHeight > closeUpPane.clientHeight ? closeUpPane : window).scrollBy(0, (direction * innerHeight) / 3);
const showTable = () => showDialog(position.textContent, tableCard(currentMoment()));
const inTerminal = (what, command) => () => say(`${what} needs the simulator, which a page does not have. Run \`${command}\`.`);

const KEYS = [
  ["→ ←", "next or previous source line", { ArrowRight: paused(stepBy, 1), ArrowLeft: paused(stepBy, -1) }],
  [". ,", "next or previous PTX instruction", { ".": paused(moveByInstruction, 1), ",": paused(moveByInstruction, -1) }],
  ["] [ u", "step over calls, forwards or back; step out", { "]": paused(moveOver, 1), "[": paused(moveOver, -1), u: paused(moveOver, 1, true) }],
  ["n p", "next or previous shuffle, MMA, barrier or breakpoint", { n: paused(moveToLandmark, 1), p: paused(moveToLandmark, -1) }],
  [
    "l g",
    "go to a line, or to a step number; or click the line",
    { l: paused(askForNumber, "Go to line", goToLine), g: paused(askForNumber, "Go to step", goToStepNumber) },
  ],
  [
    "k r R d",
    "set a breakpoint; run to the next or the previous; delete all",
    { k: paused(askForNumber, "Break at line", breakAt), r: paused(runToBreakpoint, 1), R: paused(runToBreakpoint, -1), d: () => (cursor.breakpoints.clear(), draw()) },
  ],
  ["Home End", "first or last step", { Home: paused(goToStep, 0), End: paused(goToStep, Infinity) }],
  ["Space", "play or pause", { " ": () => play(!player) }],
  ["↓ ↑", "choose the lane; or click it", { ArrowDown: () => laneBy(1), ArrowUp: () => laneBy(-1) }],
  ["w W", "next or previous warp", { w: () => warpBy(1), W: () => warpBy(-1) }],
  ["v V", "show another variable in the lanes; or click it", { v: () => moveByVariable(1), V: () => moveByVariable(-1) }],
  ["f", "decimal, hex or bits", { f: () => notations.press((NOTATIONS.indexOf(cursor.notation) + 1) % NOTATIONS.length) }],
  ["x", "show or hide this line's PTX", { x: () => ptxButton.click() }],
  ["t", "values or threads in the arrays", { t: () => ((cursor.showsThreads = !cursor.showsThreads), draw()) }],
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

const build = html("span", { class: classes({ differs: data.build_note }) }, data.build, data.differs && ": its results differ");
if (data.build_note) withTip(build, () => [null, data.build_note.replaceAll("`", "")]);
const whereabouts = html("span", { class: "note" }, `block ${data.block} of ${data.blocks.toLocaleString("en")}`, data.build && [", ", build]);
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
const source = html("section", { class: "card source" }, html("header", {}, sourcePane.title, ptxButton), sourcePane.code, ptxPane);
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

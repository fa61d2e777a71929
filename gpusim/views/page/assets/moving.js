// The ways to move through a recording.
"use strict";

const PLAY_MILLISECONDS = 700;
let player = null;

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
  moveTo(
    direction,
    (step) => step.landmark,
    `There is no ${direction > 0 ? "later" : "earlier"} shuffle, MMA or barrier.`,
  );
}

/** To the next step of this function or of its callers, past any calls. With `out`, of its callers only. */
function moveOver(direction, out = false) {
  const depth = (step) => data.stacks[step.stack].length;
  const deepest = depth(currentStep()) - out;
  moveTo(
    direction,
    (step) => depth(step) <= deepest,
    `There is no ${direction > 0 ? "later" : "earlier"} line ${out ? "of a caller" : "outside the calls"}.`,
  );
}

function toggleBreakpoint(line) {
  const place = `${sourcePane.file}:${line}`;
  if (!cursor.breakpoints.delete(place)) cursor.breakpoints.add(place);
  drawSource(currentMoment());
}

function runToBreakpoint(direction) {
  const stops = (step) => cursor.breakpoints.has(data.stacks[step.stack][0].slice(0, 2).join(":"));
  const none = `No ${direction > 0 ? "later" : "earlier"} step of this warp meets a breakpoint.`;
  moveTo(
    direction,
    stops,
    cursor.breakpoints.size ? none : "There is nothing to run to: k, or a click on a line's number, sets a breakpoint.",
  );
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
  if (found === undefined)
    say(`This warp ${steps.length < cursor.warp.total ? "does not run" : "never runs"} line ${line} on this page.`);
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

/** Changes how the step is seen. */
function setView(changes) {
  Object.assign(cursor, changes);
  draw();
}

function chooseLane(lane) {
  setView({ lane: (lane + WARP_SIZE) % WARP_SIZE });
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
  setView({ variable: name === cursor.variable ? null : name });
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
  function tick() {
    goToStep(cursor.step + 1);
    if (isAtEnd()) play(false);
  }
  player = playing ? setInterval(tick, PLAY_MILLISECONDS) : null;
  replace(playButton, playing ? "Pause" : "Play");
}

/** A handler that stops the playing first. */
function paused(action, ...values) {
  return () => {
    play(false);
    action(...values);
  };
}

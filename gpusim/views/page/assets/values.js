// Where the stepper is, and the values there.
"use strict";

const NOTATIONS = ["decimal", "hex", "bits"];
const STATES = {
  active: ["●", "active"],
  masked: ["○", "masked off"],
  waiting: ["‖", "waiting"],
  exited: ["×", "exited"],
  absent: ["·", "not launched"],
};

const cursor = {
  warp: data.warps.find(({ warp }) => warp === data.start[0]),
  /** An index into the warp's steps. */
  step: 0,
  /** An index into the step's instructions, or null for the whole line. */
  instruction: null,
  lane: data.start[2],
  notation: "decimal",
  /** The name of the variable that the user chose to see in the lanes. */
  variable: null,
  /** The call whose source is shown, counted from the innermost. */
  call: 0,
  showsPtx: false,
  /** Whether an array's touched cells have their thread's number, in place of their value. */
  showsThreads: false,
  /** Each is "file:line". */
  breakpoints: new Set(),
};

const currentStep = () => cursor.warp.steps[cursor.step];
const currentMoment = () => currentStep().instructions[cursor.instruction] ?? currentStep();
const statesOf = (moment) => data.texts[moment.states].split(" ");
const variablesOf = (moment) => moment.variables.map((index) => data.variables[index]);
const hasLane = (bits, lane) => Boolean((bits >>> lane) & 1);
const lanesIn = (bits) => range(WARP_SIZE).filter((lane) => hasLane(bits, lane));

/** The one that the user chose, if it exists here; otherwise the newest. */
function focusedVariable(moment) {
  const variables = variablesOf(moment);
  return variables.find(({ name }) => name === cursor.variable) ?? data.variables[moment.newest];
}

/** Whether this moment assigned to the variable in that lane. */
function isChanged(moment, variable, lane) {
  return moment.changed.some((index) => data.variables[index] === variable) && hasLane(variable.written, lane);
}

/** A value, short enough for a cell unless the notation is bits. */
function written(index, notation = cursor.notation) {
  if (index === null) return "–";
  const [whole, short, hex] = data.values[index];
  if (notation === "decimal" || !hex || /^(true|false)$/i.test(whole)) return short || whole;
  return notation === "hex" ? hex : [...hex].map((digit) => parseInt(digit, 16).toString(2).padStart(4, "0")).join("");
}

/** In a picture there is no room for bits. */
const compact = (index) => written(index, cursor.notation.replace("bits", "hex"));

/** With all its digits, for a tooltip. */
function inFull(index) {
  if (index === null) return "no value yet";
  const [whole, , hex] = data.values[index];
  return { "?": "made from an undefined value", "…": "a copy is on its way" }[whole] ?? `${whole}  (0x${hex})`;
}

// Which thread and register hold an element of an MMA's matrix.
"use strict";

/** Null if the matrix is in shared memory. */
function holderOf(fragments, row, column, letter = fragments.letter) {
  if (!fragments.threads) return null;
  const index = row * fragments.columns + column;
  const value = fragments.values[index];
  const register = `${letter}${Math.floor(value / (fragments.per_register ?? 1))}`;
  return { thread: fragments.threads[index], value, register: fragments.per_register ? register : `v${value}` };
}

/** The lines of a tooltip. `registers` are their names in the PTX, where a real instruction is shown. */
function whereHeld(atom, name, row, column, registers) {
  const fragments = atom[name];
  const held = holderOf(fragments, row, column);
  if (!held) return ["in shared memory, and in no register"];
  const lane = `lane ${held.thread % WARP_SIZE}`;
  const thread =
    atom.threads > WARP_SIZE ? `thread ${held.thread} (warp ${Math.floor(held.thread / WARP_SIZE)}, ${lane})` : lane;
  const count = fragments.per_register;
  if (!count) return [`${thread}, value ${held.value}`];
  const part = held.value % count;
  const where = count === 1 ? "" : count === 2 ? `, ${part ? "high" : "low"} half` : `, part ${part} of ${count}`;
  return [`${thread}, register ${registers?.[Math.floor(held.value / count)] ?? held.register}${where}`];
}

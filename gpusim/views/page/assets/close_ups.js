// Detailed pictures of what a step did: its findings, its MMA, its memory traffic and its rounding.
"use strict";

/** gpusim wrote this HTML, and escaped the user's text in it. */
const findingElement = (index) => Object.assign(html("div"), { innerHTML: data.findings[index] });

function mmaCard({ mma }) {
  if (!mma) return null;
  const atom = data.atoms[mma.atom];
  const hasValues = atom.n <= 16 && !isNarrow();
  const part = (name) => {
    const owned = name.replace("d", "c");
    const { rows, columns } = atom[owned];
    const values = data.rows[mma.values[name]];
    const cell = (row, column) => {
      const index = row * columns + column;
      const held = holderOf(atom[owned], row, column);
      const wasted = name === "d" && mma.used !== null && !mma.used[index];
      const place = whereHeld(atom, owned, row, column, mma.registers[name]);
      return {
        text: name === "d" && hasValues ? compact(values[index]) : "",
        kind: classes({ tinted: held && !wasted, operand: !held, wasted, picked: held?.thread === cursor.lane }),
        hue: held ? hue(held.thread >> 2) : undefined,
        tip: () => [
          `${name.toUpperCase()}[${row}, ${column}] = ${inFull(values[index])}`,
          ...place,
          wasted && "never reaches memory",
        ],
        click: () => held && chooseLane(held.thread),
      };
    };
    const longest = () => Math.max(...data.rows[mma.values.d].map((value) => compact(value).length));
    const width =
      name === "a" ? 240 / Math.max(columns, 16) : hasValues ? cellWidth(longest()) : clamp(480 / columns, 7, 22);
    const height = name === "b" ? Math.min(9, 200 / rows) : 18;
    // A sparse A, and elements narrower than a byte, are drawn as they lie in the registers.
    const isPacked = { a: columns, b: rows, d: atom.k }[name] !== atom.k;
    const note = `${rows} × ${columns}${isPacked ? ", as stored" : ""}${atom[owned].threads ? "" : ", in shared memory"}`;
    return { ...grid({ rows, columns, cell, width, height }), name: name.toUpperCase(), note };
  };
  const key = legend([["picked", `held by lane ${cursor.lane}`], mma.used && ["wasted", "never reaches memory"]]);
  return card(
    "MMA: D = A B + C",
    "point at a cell for its value, lane and register",
    product("MMA", { a: part("a"), b: part("b"), d: part("d") }, { least: 0.45 }),
    key,
  );
}

function pipelineCard({ pipeline }) {
  if (pipeline === null) return null;
  const { barriers, in_flight } = data.pipelines[pipeline];
  const rows = [
    ...barriers.map(([name, phase, needs]) => [name, `phase ${phase} (parity ${phase % 2}), waits for ${needs}`]),
    ...in_flight.map((text) => ["in flight", text]),
  ];
  const facts = rows.map(([name, text]) => [html("dt", {}, name), html("dd", {}, prose(text))]);
  return card(
    "pipeline",
    "mbarriers, and the copies and MMAs in flight",
    html("dl", { class: "facts pipeline" }, facts),
  );
}

/** A row for each sector, or for each pass through the banks. A cell has the first lane that it serves. */
function trafficCard(index) {
  const { space, title, summary, names, lanes, conflicts } = data.traffic[index];
  const columns = lanes.length / names.length;
  const isShared = space === "shared";
  const cell = (row, column) => {
    const users = lanesIn(lanes[row * columns + column]);
    const continues = !isShared && column > 0 && lanes[row * columns + column - 1] === lanes[row * columns + column];
    const place = isShared
      ? `bank ${column}, ${names[row]}`
      : `bytes ${2 * column}-${2 * column + 1} of the sector at ${names[row]}`;
    return {
      text: continues ? "" : users[0],
      kind: classes({
        operand: users.length,
        conflict: users.length && conflicts[row],
        picked: users.includes(cursor.lane),
      }),
      tip: () => [place, users.length ? numbered("lane", users) : isShared ? "idle" : "moved, but not asked for"],
      click: () => users.length && chooseLane(users[0]),
    };
  };
  const columnName = (column) => `${isShared ? column : 2 * column}`;
  const picture = matrix(
    title,
    { rows: names.length, columns, cell, height: 18, rowName: (row) => names[row], columnName },
    { least: 0.5, most: 0.95 },
  );
  const key = isShared
    ? [
        ["operand", "a bank, and the first lane that it serves"],
        conflicts.includes(true) && ["conflict", "an extra pass: a bank conflict"],
      ]
    : [
        ["operand", "bytes of a 32-byte sector, and the first lane that wants them"],
        lanes.includes(0) && ["", "moved for nothing"],
      ];
  return card(title, summary, picture, legend(key));
}

/** The result on a line of its neighbouring floats, and where the exact value lies. */
function numberLine(ulps) {
  const x = (position) => 210 + 150 * position;
  const float = (position) => svg("path", { class: position ? "tick" : "tick chosen", d: `M${x(position)} 18 v16` });
  return drawing(420, 52, `the error is ${ulps} ulp`, [
    svg("path", { class: "tick", d: "M20 26 H400" }),
    [-1, 0, 1].map(float),
    [
      [-1, "−1 ulp"],
      [0, "rounded"],
      [1, "+1 ulp"],
    ].map(([position, text]) => caption(x(position), 44, text)),
    svg("circle", { class: "exact", cx: x(-ulps), cy: 26, r: 4.5 }),
    caption(x(-ulps), 8, "exact"),
  ]);
}

function roundingCard({ roundings }) {
  const lane = cursor.lane in roundings ? cursor.lane : Object.keys(roundings)[0];
  if (lane === undefined) return null;
  const { operation, formula, fused, exact, rounded, bits, ulps, error, remark } = data.roundings[roundings[lane]];
  const field = (name, index) =>
    html(
      "div",
      { class: name },
      html(
        "div",
        {},
        [...bits[index]].map((bit) => html("i", {}, bit)),
      ),
      html("span", { class: "note" }, name),
    );
  const rows = [
    ["computes", formula],
    ["exact", exact],
    ["rounded", rounded],
    ["error", error],
  ];
  return card(
    `rounding in lane ${lane}`,
    `${operation}${fused ? ", fused: one rounding" : ""}`,
    html(
      "dl",
      { class: "facts" },
      rows.map(([name, text]) => text && [html("dt", {}, name), html("dd", {}, text)]),
    ),
    remark && html("p", { class: "bad" }, remark),
    html("div", { class: "bits" }, ["sign", "exponent", "fraction"].map(field)),
    Boolean(ulps) && Math.abs(ulps) <= 1 && html("div", { class: "drawing" }, numberLine(ulps)),
  );
}

/** A row for each lane, and a column for each variable. */
function tableCard(moment) {
  const variables = variablesOf(moment).toReversed();
  if (!variables.length) return null;
  const states = statesOf(moment);
  const row = (lane) =>
    html(
      "tr",
      {
        class: classes({ chosen: lane === cursor.lane, idle: states[lane] !== "active" }),
        click: () => chooseLane(lane),
      },
      html("th", {}, `${lane} ${STATES[states[lane]][0]}`),
      variables.map((each) =>
        html(
          "td",
          { class: classes({ changed: isChanged(moment, each, lane) }) },
          written(data.rows[each.values][lane]),
        ),
      ),
    );
  const heading = html(
    "tr",
    {},
    html("th", {}, "lane"),
    variables.map(({ name }) => html("th", {}, name)),
  );
  return card(
    "every lane",
    "",
    html("div", { class: "drawing" }, html("table", { class: "table" }, heading, range(WARP_SIZE).map(row))),
  );
}

/** The most important first. */
function closeUps(moment) {
  const { touched, others } = arrayCards(moment);
  const cards = [
    shuffleCard(moment),
    mmaCard(moment),
    pipelineCard(moment),
    touched,
    moment.traffic.map(trafficCard),
    roundingCard(moment),
  ]
    .flat()
    .filter(Boolean);
  const more =
    moment.more_close_ups > 0 &&
    html("p", { class: "note" }, `Left out: ${plural(moment.more_close_ups, "more picture")} of arrays and accesses.`);
  return [
    moment.findings.map(findingElement),
    cards,
    more,
    others,
    !cards.length && !others.length && tableCard(moment),
  ];
}

// A shuffle: a column of values for each round, and an arrow to each lane from the lane that it reads.
// The rounds of a reduction form a butterfly.
"use strict";

const LANE_HEIGHT = 15;

/** The rounds up to this one, the oldest first, as many as the window has room for. */
function roundsUpTo(round) {
  const rounds = [round];
  const most = isNarrow() ? 2 : 5;
  while (rounds[0].previous !== null && rounds.length < most) rounds.unshift(data.rounds[rounds[0].previous]);
  return rounds;
}

/** For each column, the lanes whose values lead to the chosen lane's result. */
function lanesFeeding(rounds) {
  const feeding = [new Set([cursor.lane])];
  for (const round of rounds.toReversed()) {
    const later = [...feeding[0]];
    const read = later.filter((lane) => hasLane(round.combined, lane)).map((lane) => round.sources[lane]);
    feeding.unshift(new Set([...read, ...(round.operation ? later : [])]));
  }
  return feeding;
}

function arrow(fromX, fromY, toX, toY, kind) {
  const [middle, end] = [(fromX + toX) / 2, toX - 5];
  return svg(
    "g",
    { class: `arrow ${kind}` },
    svg("path", { d: `M${fromX} ${fromY} C${middle} ${fromY} ${middle - 5} ${toY} ${end} ${toY}` }),
    svg("polygon", { points: `${end},${toY - 3} ${toX},${toY} ${end},${toY + 3}` }),
  );
}

function shuffleTip(round, lane) {
  const source = round.sources[lane];
  if (source === null) return [`lane ${lane}`, "takes no part"];
  const before = data.rows[round.before];
  return [
    `lane ${lane}: ${inFull(data.rows[round.after][lane])}`,
    before[source] === null
      ? `reads lane ${source}, which takes no part`
      : `reads ${written(before[source], "decimal")} from lane ${source}`,
    round.operation && !hasLane(round.combined, lane) && "and leaves it unused",
    round.operation && `covers ${numbered("lane", lanesIn(round.covers[lane]))}`,
  ];
}

function shuffleCard(moment) {
  if (moment.round === null) return null;
  const last = data.rounds[moment.round];
  const rounds = roundsUpTo(last);
  const columns = [rounds[0].before, ...rounds.map((round) => round.after)].map((row) => data.rows[row]);
  const feeding = lanesFeeding(rounds);
  const width = cellWidth(Math.max(6, ...columns.flat().map((value) => compact(value).length)));
  const gap = isNarrow() ? 110 / rounds.length : [220, 150, 110, 80, 62][rounds.length - 1];
  const [left, top] = [20, 20];
  const x = (column) => left + column * (width + gap);
  const y = (lane) => top + (lane + 0.5) * LANE_HEIGHT;

  const cells = range(WARP_SIZE).map((lane) =>
    columns.map((values, column) =>
      box(x(column), top + lane * LANE_HEIGHT, width, LANE_HEIGHT, {
        text: compact(values[lane]),
        kind: classes({
          operand: feeding[column].has(lane),
          changed: column === rounds.length && values[lane] !== null,
          picked: column === rounds.length && lane === cursor.lane,
        }),
        tip: () =>
          column
            ? shuffleTip(rounds[column - 1], lane)
            : [`lane ${lane}: ${inFull(values[lane])}`, "before the shuffle"],
        click: () => chooseLane(lane),
      }),
    ),
  );
  const [faint, heavy] = [[], []];
  rounds.forEach((round, index) =>
    round.sources.forEach((source, lane) => {
      if (source === null) return;
      const [from, to, feeds] = [x(index) + width, x(index + 1), feeding[index + 1].has(lane)];
      if (round.operation && feeds) heavy.push(svg("path", { class: "kept", d: `M${from} ${y(lane)} H${to}` }));
      const isHeavy = feeds && hasLane(round.combined, lane);
      (isHeavy ? heavy : faint).push(
        arrow(from, y(source), to, y(lane), classes({ heavy: isHeavy, now: round === last })),
      );
    }),
  );
  const captions = [
    range(WARP_SIZE).map((lane) =>
      caption(left - 5, y(lane), lane, classes({ end: true, strong: lane === cursor.lane })),
    ),
    caption(x(0) + width / 2, 8, rounds[0].previous === null ? "start" : "before"),
    rounds.map((round, index) => caption(x(index + 1) + width / 2, 8, round.name, classes({ strong: round === last }))),
  ];
  const picture = drawing(
    x(rounds.length) + width + 2,
    top + WARP_SIZE * LANE_HEIGHT + 1,
    last.title,
    [captions, faint, heavy, cells],
    { least: 0.55, most: 1.3 },
  );
  const covers = plural(lanesIn(last.covers[cursor.lane]).length, "lane");
  const when =
    last.combined_at > moment.event
      ? `the last column is after the ${last.operation} that follows, when lane ${cursor.lane}`
      : `lane ${cursor.lane} now`;
  const note = last.operation ? `${when} covers ${covers}` : "";
  return card(last.title, note, navigable(html("div", { class: "drawing fits shuffle" }, picture), last.title, cells));
}

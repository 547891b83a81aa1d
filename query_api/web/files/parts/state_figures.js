// What is known of each state and each move of a kind, joined from the API's answers.

import { toneOf } from "../catalog.js";

export const lengthOf = (nanoseconds) => (nanoseconds === null ? null : Number(nanoseconds) / 1e6);

/** For a kind that declares none: each state follows the one that most often leads to it. */
function inOrderOfFlow(names, moves) {
  const busiestFirst = moves.toSorted((a, b) => b.count - a.count);
  const onward = Map.groupBy(busiestFirst, (move) => move.previous);
  const ordered = new Set();
  const follow = (state) => {
    if (ordered.has(state)) return;
    ordered.add(state);
    for (const move of onward.get(state) ?? []) follow(move.state);
  };
  [null, ...names].forEach(follow);
  return [...ordered].filter((name) => name !== null);
}

/** `manner` is "illegal", "indirect" if the rules have no such direct move, or "usual". */
export function movesOf(kind, rows) {
  const isIndirect = ({ previous, state }) =>
    kind.moves && Object.hasOwn(kind.moves, previous) && previous !== state && !kind.moves[previous].includes(state);
  const manner = (move) => (move.illegal ? "illegal" : move.previous && isIndirect(move) ? "indirect" : "usual");
  return rows
    .map((move) => ({ ...move, manner: manner(move) }))
    .sort((a, b) => b.illegal - a.illegal || b.count - a.count);
}

/** In the order of a life. One `isSeen` if anything is in it, or was in it or asked for it during the range. */
export function statesOf(kind, stays, moves, totals) {
  const [stayIn, counts] = [new Map(stays.map((row) => [row.state, row])), new Map(Object.entries(totals))];
  // The target of a core's illegal move is a type of event.
  const targets = moves.filter((move) => !move.illegal || kind.states.includes(move.state)).map((move) => move.state);
  const seen = new Set([
    ...stayIn.keys(),
    ...moves.flatMap((move) => move.previous ?? []),
    ...targets,
    ...counts.keys(),
  ]);
  const names = kind.states.length ? new Set([...kind.states, ...seen]) : inOrderOfFlow(seen, moves);
  return [...names].map((name) => {
    const { entered = 0, time_ns = 0, p50_ns = null, p95_ns = null } = stayIn.get(name) ?? {};
    return {
      name,
      tone: toneOf(kind.kind, name),
      isEnd: kind.ends.includes(name),
      isSeen: seen.has(name),
      count: counts.get(name) ?? 0,
      entered,
      time: lengthOf(time_ns),
      median: lengthOf(p50_ns),
      p95: lengthOf(p95_ns),
    };
  });
}

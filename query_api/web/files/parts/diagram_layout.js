// Where the boxes and arrows of a state diagram go. The boxes stand in one column. A move to the next box goes straight
// down, further ones leave on the right, and moves back leave on the left. Every arrow ends on a line of its own, which
// carries its label, so no two labels can meet however dense the graph is.

const BOX_WIDTH = 236;
const ROW_GAP = 30;
const PORT_GAP = 19;
const TRACK_GAP = 11;
const CORNER = 6;
const MARGIN = 4;
const ARROW_ROOM = 13;
const LETTER_WIDTH = 7.8;

/** The arrows from one box share a track. Short spans get the inner ones. Gives each source's track, from 0. */
function tracksOf(arrows) {
  const spans = [...Map.groupBy(arrows, (arrow) => arrow.from)].map(([from, own]) => {
    const rows = [from, ...own.map((arrow) => arrow.to)];
    return { from, first: Math.min(...rows), last: Math.max(...rows) };
  });
  const placed = [];
  for (const span of spans.sort((a, b) => a.last - a.first - (b.last - b.first))) {
    const taken = new Set(placed.filter((it) => it.first < span.last && span.first < it.last).map((it) => it.track));
    let track = 0;
    while (taken.has(track)) track++;
    placed.push({ ...span, track });
  }
  return new Map(placed.map(({ from, track }) => [from, track]));
}

const labelWidth = (arrow) => arrow.label.length * LETTER_WIDTH + 6;

/** `direction` is 1 on the right, and -1 on the left. */
function sideOf(arrows, direction) {
  const tracks = tracksOf(arrows);
  const labels = Math.max(0, ...arrows.map(labelWidth)) + ARROW_ROOM + CORNER;
  const width = arrows.length ? labels + Math.max(...tracks.values()) * TRACK_GAP : 0;
  const arriving = Map.groupBy(
    arrows.toSorted((a, b) => tracks.get(a.from) - tracks.get(b.from)),
    (arrow) => arrow.to,
  );
  // In the order of travel: the arrows that arrive, innermost first, and then the place where the box's own leave.
  const ports = (row) => [...(arriving.get(row) ?? []), ...(tracks.has(row) ? ["out"] : [])];
  return { arrows, direction, tracks, labels, width, ports };
}

function around({ direction, tracks, labels, ports }, arrow, boxes) {
  const [from, to] = [boxes[arrow.from], boxes[arrow.to]];
  const edge = (box) => box.x + (direction > 0 ? box.width : 0);
  const level = (row, port) => {
    const own = ports(row);
    return boxes[row].y + boxes[row].height / 2 + direction * (own.indexOf(port) - (own.length - 1) / 2) * PORT_GAP;
  };
  const [start, end] = [level(arrow.from, "out"), level(arrow.to, arrow)];
  const track = edge(to) + direction * (labels + tracks.get(arrow.from) * TRACK_GAP);
  const bend = direction * CORNER;
  const path = [
    `M${edge(from)},${start} H${track - bend} q${bend},0 ${bend},${bend}`,
    `V${end - bend} q0,${bend} ${-bend},${bend} H${edge(to) + bend}`,
  ].join(" ");
  const label = { x: edge(to) + direction * (ARROW_ROOM + labelWidth(arrow) / 2), y: end };
  return { path, tip: { x: edge(to), y: end, angle: direction > 0 ? 180 : 0 }, label };
}

function straightDown(arrow, boxes) {
  const [from, to] = [boxes[arrow.from], boxes[arrow.to]];
  const x = to.x + to.width / 2;
  const label = { x: x + 8 + labelWidth(arrow) / 2, y: to.y - ROW_GAP / 2 };
  return { path: `M${x},${from.y + from.height} V${to.y - CORNER}`, tip: { x, y: to.y, angle: 90 }, label };
}

/**
 * `sizes` has each box's least `height`, and a `width` if it is narrow. An arrow has the rows `from` and `to`, which
 * differ, and a `label`. Gives `{width, height, boxes, routes}`, with boxes and routes in the order that was given.
 */
export function layOut(sizes, arrows) {
  const steps = arrows.filter(({ from, to }) => to === from + 1);
  const straight = new Set(new Map(steps.map((arrow) => [arrow.from, arrow])).values());
  const [right, left] = [1, -1].map((direction) =>
    sideOf(
      arrows.filter((arrow) => !straight.has(arrow) && Math.sign(arrow.to - arrow.from) === direction),
      direction,
    ),
  );
  let y = MARGIN;
  const boxes = sizes.map(({ width = BOX_WIDTH, height }, row) => {
    const needed = Math.max(right.ports(row).length, left.ports(row).length) * PORT_GAP + CORNER;
    const box = { x: MARGIN + left.width + (BOX_WIDTH - width) / 2, y, width, height: Math.max(height, needed) };
    y += box.height + ROW_GAP;
    return box;
  });
  const routes = arrows.map((arrow) => {
    const side = arrow.to > arrow.from ? right : left;
    const route = straight.has(arrow) ? straightDown(arrow, boxes) : around(side, arrow, boxes);
    return { ...route, label: { ...route.label, width: labelWidth(arrow) } };
  });
  return { width: 2 * MARGIN + left.width + BOX_WIDTH + right.width, height: y - ROW_GAP + MARGIN, boxes, routes };
}

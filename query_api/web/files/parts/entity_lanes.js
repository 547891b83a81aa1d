// An entity's verdicts, its own states and those of its members, on one time axis.

import { kindOf } from "../catalog.js";
import { linkWith } from "../route.js";
import { memberLanes, stayLink, troubledFirst } from "./lane_dealing.js";
import { laneChart, lanesPerPage } from "./lanes.js";
import { orLast } from "./last_answer.js";
import { capped, cutNote } from "./narrowing.js";
import { rangeAround } from "./range.js";
import { membersOf } from "./relations.js";
import { PROBES, staysOf, together, verdictsOf } from "./stays.js";
import { note, waiting } from "./widgets.js";

const MOST_MEMBERS = 16;

function lanesOf(store, entity, range) {
  const probes = kindOf(entity.kind).probes ? Object.keys(PROBES) : [];
  const verdicts = probes.map((probe) => verdictsOf(store, entity.id, probe, range));
  const own = staysOf(store, { kind: entity.kind, id: entity.id }, range);
  const relations = membersOf(entity);
  const members = relations.map(({ kind, filters }) => staysOf(store, { kind, ...filters }, range));
  const all = together([...verdicts, own, ...members]);
  const lane = (label, { stays }) => ({ key: label, label, stays, isMain: true });
  return (
    all && {
      own: [...probes.map((probe, place) => lane(PROBES[probe].title, verdicts[place])), lane("State", own)].filter(
        ({ stays }) => stays.length > 0,
      ),
      members: relations.flatMap(({ kind }, place) => memberLanes(kind, members[place].stays)),
      isCut: all.isCut,
    }
  );
}

export function entityLanes(store, entity, range) {
  const [found] = orLast(`lanes ${entity.id} ${store.at}`, lanesOf(store, entity, range));
  if (!found) return waiting();
  const { own, members, isCut } = found;
  if (!own.length && !members.length) return note("It did not exist in this range. Choose another one above.");
  const linkOf = (stay) =>
    stay.id === entity.id ? linkWith(rangeAround(stay.from, stay.to, range.now)) : stayLink(stay);
  const size = lanesPerPage(members, MOST_MEMBERS);
  return [
    cutNote(isCut, "Some lanes are missing or end early: zoom in."),
    capped(members.length > size ? troubledFirst(members) : members, size, (shown) =>
      laneChart([...own, ...shown], range, linkOf),
    ),
  ];
}

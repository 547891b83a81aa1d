// What the list of a built-in kind has beyond what /lifecycles says. Every part is optional:
// - `title`: the field that stands for it, if that is not the last of its name
// - `fields`: further naming fields that get a column
// - `columns`: by heading, a function of the entity and `{now, members, isCut}`
// - `members`: the kind whose open entities in a row's stream those functions get
// - `choices`: further filters, each a label, a parameter, and its values by their labels
// - `isUnorderedByName`: the API's order by stream says nothing of its name

import { EMULATOR } from "./emulator.js";
import { KUBERNETES } from "./kubernetes.js";
import { PIPELINE } from "./pipeline.js";
import { PLUGIN } from "./plugin.js";

const BY_KIND = new Map(Object.entries({ ...PIPELINE, ...PLUGIN, ...KUBERNETES, ...EMULATOR }));

export const particularsOf = (kind) => BY_KIND.get(kind) ?? {};

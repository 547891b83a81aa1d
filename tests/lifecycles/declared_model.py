"""Random declarations and events, and a short model of what they mean. It shares no code with Phaseline."""

WORDS = ["new", "Order placed", 'it\'s "late"', "a, b", "off", "7", "%(x)s {y} \\", "<b>", "完了"]
TONES = ["bad", "warning", "busy", "none", "good"]


def drawn_declaration(random, name):
    words = random.sample(WORDS, random.randint(1, 6))
    states = {}
    for word in words:
        state = states[word] = {"tone": random.choice(TONES), "end": random.random() < 0.3}
        if random.random() < (0.3 if state["end"] else 0.8):
            state["next"] = random.sample(words, random.randint(0, min(2, len(words))))
        if random.random() < 0.3:
            state["on"] = [f"to {word}"]
    declaration = {"name": name, "names": ["site", "unit"][: random.randint(1, 2)], "fields": ["colour", "size"]}
    if random.random() < 0.5:
        declaration["member"] = "part"
    if random.random() < 0.85:
        declaration["states"] = states
        if random.random() < 0.5:
            counted = [word for word in words if not states[word]["end"] and random.random() < 0.6]
            declaration["probes"] = {"ready_if": counted, "ready_quorum": f"Percent({random.choice([1, 50, 100])})"}
    return declaration


def drawn_events(random, declaration, size):
    """With `second` for `time`. Those that share one are told apart by their `sequence`."""
    states = declaration.get("states", {word: {} for word in WORDS[:4]})
    types = [*states, *states, *(each for state in states.values() for each in state.get("on", ())), "unheard of"]
    keys = [*declaration["names"], *["part"] * ("member" in declaration)]
    return [
        {
            "second": random.randrange(size),
            "sequence": number,
            "type": random.choice(types),
            "lifecycle": declaration["name"],
            "names": {key: random.choice(["a", "b.c/d", "e"][: 3 if key == "part" else 2]) for key in keys},
            "fields": {key: random.choice(["", "x", "y"]) for key in ("colour", "size") if random.random() < 0.4},
            "reason": random.choice(["", "", "why", "because"]),
        }
        for number in range(size)
    ]


def may_follow(states, start, goal):
    seen, waiting = set(), [start]
    while waiting:
        state = states[waiting.pop()]
        new = set(state.get("next", [] if state.get("end") else states)) - seen
        seen |= new
        waiting += new
    return start == goal or goal in seen


class Model:
    """`entities` are by kind and names, and each has its `stays` as pairs of a second and a state."""

    def __init__(self, declaration, events):
        self.declaration, self.states = declaration, declaration.get("states", {})
        self.entities, self.flagged = {}, {}
        for event in sorted(events, key=lambda event: (event["second"], event["sequence"])):
            self._take(event)

    def is_end(self, state):
        return self.states.get(state, {}).get("end", False)

    def members(self, names):
        """Their states."""
        kind = self.declaration["name"] + "_part" * ("member" in self.declaration)
        own = [each for key, each in self.entities.items() if key[: len(names) + 1] == (kind, *names)]
        return [each["stays"][-1][1] for each in own]

    def is_ready(self, names):
        probes, counted = self.declaration["probes"], [each for each in self.members(names) if not self.is_end(each)]
        share = int(probes["ready_quorum"][len("Percent(") : -1])
        return bool(counted) and 100 * sum(each in probes["ready_if"] for each in counted) >= share * len(counted)

    def _enter(self, key, state, event, reason):
        entity = self.entities.setdefault(key, {"stays": [], "fields": {"colour": None, "size": None}})
        if not entity["stays"] or entity["stays"][-1][1] != state:
            entity["stays"].append((event["second"], state))
            entity["reason"] = None
        entity["reason"] = reason or entity["reason"]
        entity["fields"] |= {name: value for name, value in event["fields"].items() if value}

    def _badness(self, state):
        place = (TONES.index(self.states[state]["tone"]), [*self.states].index(state)) if self.states else state
        return self.is_end(state), place

    def _take(self, event):
        name, names = self.declaration["name"], [event["names"][each] for each in self.declaration["names"]]
        key = (f"{name}_part", *names, event["names"]["part"]) if "member" in self.declaration else (name, *names)
        targets = [word for word, state in self.states.items() if event["type"] in (word, *state.get("on", ()))]
        state, entity = targets[0] if targets else event["type"], self.entities.get(key)
        if self.states and not targets:
            self.flagged[event["sequence"]] = "unknown_type"
        elif self.states and entity and not may_follow(self.states, entity["stays"][-1][1], state):
            self.flagged[event["sequence"]] = "illegal_transition"
        else:
            self._enter(key, state, event, event["reason"])
            if "member" in self.declaration:
                self._enter((name, *names), min(self.members(names), key=self._badness), event, None)

"""Damage good input at random: its bytes, or the values inside it."""

import base64
import copy
import json
import os
from contextlib import suppress
from random import Random

FUZZ = int(os.environ.get("PHASELINE_FUZZ", "1"))  # multiplies the rounds of every random test

ODD_TEXT = [
    *["", " ", "\0", "a\0b", "\n", "\x1b[2J", "'", '"', "\\", "%(x)s", "{x}", "a.b", "a/b", "a:b", "~", "*", "²", "٣"],
    *["\ud800", "\U0010ffff", "\ufeff", "\u2028", "İſ", "é" * 256, "x" * 257, "😀" * 1000, "9" * 5000, "-1", "1e999"],
    *["pw=a.b", "pw=a " * 51, "a:b@c", "password=hunter2", "null", "{}", "[" * 1000, '{"ready_quorum": {"All": []}}'],
    *["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01T00:00:00.000000001Z"],
    *["2262-04-11T23:47:16.854775807Z", f"2024-05-01T10:00:00.{'1' * 3000}Z", "2024-05-01T10:00:60Z"],
    'Successfully pulled image "i" in 999999999h999999999h',
]
ODD_NUMBERS = [0, 1, -1, 1023, 1024, 2**31 - 1, -(2**31), 2**31, 10**12, 2**63 - 1, -(2**63), 2**63, 2**64, 10**400]
_ODD = [None, True, False, 0.5, 1e308, [], {}, [[]], [None], [{}], {"": {}}, {"0": {"0": 0}}]
_SYNTAX = [*(bytes([byte]) for byte in b'{}[]",:\n\r\t\\ #&*!|>?-%;\0\x80\xff'), b"\n---\n", b"<<: ", b"\\ud800", b"/*"]
_SYNTAX += [b"!!timestamp ", b"!!int ", b"!!float ", b"&a ", b"*a", b"\ndata: ", b"\xfe\xff\xff\xff\xff\x7f"]


def rounds(quick):
    """One seeded source of chance for each round. PHASELINE_FUZZ multiplies their number."""
    return map(Random, range(quick * FUZZ))


def damaged(data, random):
    for _ in range(random.choice([1, 1, 2, 5])):
        place, other = random.randint(0, len(data)), random.randint(0, len(data))
        junk = random.choice([b"", random.randbytes(1), random.choice(_SYNTAX), data[other : other + 40]])
        data = data[:place] + junk + data[place + random.choice([0, 0, 1, 1, 4, 40, len(data)]) :]
    return data


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _within_text(text, random):
    """Waggle wraps JSON in a string, and Temporal in base64."""
    with suppress(ValueError, RecursionError):
        return json.dumps(mutated(json.loads(text), random))
    with suppress(ValueError, RecursionError):
        return base64.b64encode(json.dumps(mutated(json.loads(base64.b64decode(text)), random)).encode()).decode()
    return random.choice(ODD_TEXT)


def mutated(value, random):
    """A copy of a JSON value with a few parts dropped, repeated, moved or replaced by odd ones."""
    root = [copy.deepcopy(value)]
    for _ in range(random.choice([1, 1, 2, 4])):
        places = list(_places(root))
        (parent, key), (donor, donor_key) = random.choice(places), random.choice(places)
        match random.randrange(7):
            case 0 if parent is not root:
                del parent[key]
            case 1:
                parent[key] = copy.deepcopy(donor[donor_key])
            case 2 if isinstance(parent, dict):
                parent[random.choice([*ODD_TEXT, str(donor_key)])] = copy.deepcopy(parent[key])
            case 2:
                parent.append(copy.deepcopy(parent[key]))
            case 3 | 4 if isinstance(parent[key], str):
                parent[key] = _within_text(parent[key], random)
            case _:
                parent[key] = copy.deepcopy(random.choice(random.choice([ODD_TEXT, ODD_NUMBERS, _ODD])))
    return root[0]

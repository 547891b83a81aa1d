"""Tell a named secret from a sentence, or a line of code, that only mentions one.

The hard case is a colon, which joins a name to its value and also an error to its cause.
"""

import re

from schemas.masking import values
from schemas.masking.names import Secrecy
from schemas.masking.places import IS, Place
from schemas.masking.values import GLANCE, QUOTE, Value

_NAME_FIELD = re.compile(rf"(?:name|key){IS}{QUOTE}?$")
_FIELD = re.compile(r"[A-Za-z_][\w.-]{0,40}+(?:=[^=\s]|:\s)")
_SOURCE_CODE = re.compile(r"""(?:await |new )?[A-Za-z_][A-Za-z_.]{2,60}+(?:\((?!["']\w*\d)|\[["'])|self\.\w""")
_NEXT_WORD = re.compile(r""",?[ ](?![\w.-]{1,40}+=|\w{1,40}+:\s\S++(?:\s*+$|\s\w++:)|-)[\w"'`(/\[<]""")
_ABOUT_IT = re.compile(r",?[ ](?:for|from|on|in|at|to|and|with|was|is|has|does|did|not)\b")  # "swordfish for bob"
_WANTED = re.compile(r"(?:missing|expected|undefined|unset|error at|near)(?: [a-z]+){0,3} $")
_VARIABLE = re.compile(r"[A-Z]+(?:_[A-Z]+)+|[A-Z]{1,10}")
_ATTEMPT = re.compile(r"(?:(?:failed|unable) to|cannot|can't|could ?n[o']t|error(?= \w+ing )) (?:[\w-]+ ){1,5}$")
_TROUBLE = re.compile(r"(?:invalid|incorrect|bad|wrong|missing|ing(?: \S+)?) $")
_HANDS_OVER = re.compile(r"\b(?:with|using|and|my|your|generated|temporary|default|initial|admin|root) $")
_ACTION = re.compile(r"(?i:get|fetch|read|load|parse|create|verify|validate|check)|[A-Za-z]+$|\w+\.[A-Z]")
_NETRC = re.compile(r"\b(?:login \S+\s+|env |setenv )$")


def is_named_secret(place: Place, value: Value) -> bool:
    joint, secrecy = place.joint, place.secrecy
    if not values.is_secret(value.text, secrecy):
        return False
    if place.name.lower() in ("pass", "pwd") and _is_other_meaning(place, value):
        return False
    if value.quote and joint["colon"] and values.is_complaint(value.text):
        return False
    if joint["equals"]:
        return bool(value.quote) or not _is_code(place, value)
    if joint["pair"] and _NAME_FIELD.search(place.before):
        return True
    if joint["next_line"]:
        return _after_flag(place, value)
    if joint["comma"]:
        is_pair = place.is_flag or place.before.rstrip("\"'\\").endswith("(")
        return not value.text.startswith("--") and (is_pair or values.looks_chosen(value.text))
    if joint["space"] is not None:
        return _after_flag(place, value) if place.is_flag and not joint["closed"] else _in_sentence(place, value)
    if joint["closed"] and (value.quote or place.before.rstrip("\"'\\ \n").endswith(("{", ","))):
        return True
    return _after_colon(place, value)


def _is_other_meaning(place: Place, value: Value) -> bool:
    """A test's result, or the working directory."""
    is_result = place.name == "PASS" and bool(place.joint["colon"])
    is_directory = place.name == "PWD" and value.text.startswith("/")
    return is_result or is_directory or (value.text.isdigit() and len(value.text) < 4)


def _is_code(place: Place, value: Value) -> bool:
    """A line of a traceback, or a name with no value: `password= user=bob`."""
    text, start = place.text, value.start
    if value.text.partition(")")[0] == place.name and text.startswith((",", ")"), start + len(place.name)):
        return True
    if text[start - 1] != " ":
        return place.name.islower() and place.before.endswith(("(", ", ")) and bool(_SOURCE_CODE.match(text, start))
    return bool(_SOURCE_CODE.match(text, start) or (text[start - 2] == "=" and _is_field(place, value)))


def _is_field(place: Place, value: Value) -> bool:
    return bool(_FIELD.match(place.text, value.start)) and not values.looks_random(value.text.partition("=")[0])


def _goes_on(place: Place, value: Value) -> bool:
    """Whether a sentence continues after it."""
    return place.text.startswith(": ", value.end) or bool(_NEXT_WORD.match(place.text, value.end, value.end + GLANCE))


def _after_flag(place: Place, value: Value) -> bool:
    if value.quote:
        return True
    is_next_flag = value.text.startswith("--") or (len(value.text) == 2 and value.text[0] == "-")
    is_usage = value.text == place.name.lstrip("-").upper().replace("-", "_")
    is_prose = value.text in values.GRAMMAR or place.joint["verb"]
    return not (is_next_flag or is_usage or is_prose)


def _in_sentence(place: Place, value: Value) -> bool:
    """With only a space, or "is", between the name and the value."""
    text, is_password = value.text, place.secrecy is Secrecy.PASSWORD and place.name.lower() != "pass"
    if place.secrecy < Secrecy.SECRET or place.joint["closed"] or (not value.quote and _is_field(place, value)):
        return False
    if place.joint["aside"]:
        return values.looks_chosen(text) if is_password else values.looks_random(text)
    is_variable = place.name.isupper() and "_" in place.name
    if place.name in ("bindpw", "rootpw", "requirepass", "masterauth") and not place.before.rpartition("\n")[2]:
        return text not in values.GRAMMAR and not _goes_on(place, value)  # a line of a server's configuration
    if (is_variable or place.name == "password") and text not in values.GRAMMAR and _NETRC.search(place.before):
        return not values.names_a_failure(text)
    if is_variable and place.before.endswith("{"):  # as Go prints a struct
        return True
    if not (is_password or is_variable or place.joint["verb"] or place.name == "AUTH"):
        return values.looks_random(text)
    if values.looks_chosen(text) or (value.quote and (is_password or place.joint["verb"] == "is ")):
        return True
    is_stated = is_password and (place.joint["verb"] or "").startswith(("is", "was")) and values.is_words(text)
    is_word = values.names_a_failure(text) or values.names_a_state(text) or values.opens_a_sentence(text)
    return is_stated and not (is_word or _goes_on(place, value))


def _starts_a_cause(place: Place, value: Value) -> bool:
    """Whether a word after a password's name is the first of several, as in "render pass: shadow map incomplete"."""
    if _ABOUT_IT.match(place.text, value.end):
        return False
    if place.name == "psk" or (place.name == "pass" and place.before.endswith(" ")):
        return len(value.text) <= 12
    clause = place.text[value.start : value.start + GLANCE].partition("\n")[0].split()[:8]
    return values.is_complaint(" ".join(clause)) and not values.GRAMMAR.isdisjoint(clause[1:2])


def _after_colon(place: Place, value: Value) -> bool:
    text, before, is_password = value.text, place.before, place.secrecy is Secrecy.PASSWORD
    if before.endswith(("unexpected ", "unrecognized ")) or place.secrecy < Secrecy.SECRET:  # a parser's token
        return values.looks_random(text)
    in_prose = before.endswith(" ") and not _HANDS_OVER.search(before)
    is_attempt = in_prose and bool(_ATTEMPT.search(before))  # "failed to fetch token:"
    in_trouble = is_attempt or (in_prose and bool(_TROUBLE.search(before)))
    if value.quote:
        is_cause = is_attempt and not is_password and all(map(values.is_words, text.split()))
        return not (is_cause or place.text.startswith((" not found", " is forbidden"), value.end + len(value.quote)))
    if not values.is_words(text):
        is_port = place.text[value.start - 1] == ":" and text.isdigit() and len(text) <= 5 and not is_password
        is_cause = in_trouble and (values.is_no_secret(text, Secrecy.SECRET) or _is_field(place, value))
        is_subject = is_attempt and not is_password and _goes_on(place, value) and not values.looks_random(text)
        return not (is_port or is_cause or is_subject or _SOURCE_CODE.match(place.text, value.start))
    if values.is_failure(text) or values.names_a_state(text) or text in ("str", "string"):
        return False
    goes_on = _goes_on(place, value)
    if (_VARIABLE.fullmatch(text) and _WANTED.search(before)) or (goes_on and _starts_a_cause(place, value)):
        return False
    if values.names_a_failure(text) and (goes_on or in_trouble or not is_password):
        return False
    if not goes_on:
        is_cause = is_attempt and not is_password and (len(text) <= 12 or "/" in text)
        return not (is_cause or (in_trouble and text.endswith("ed")))
    if is_password and not is_attempt and place.text.startswith((" for ", " from ", " on ", " was "), value.end):
        in_trouble = False  # "wrong password: swordfish for bob"
    is_action = not is_password and _ACTION.match(place.name) and not _HANDS_OVER.search(before)
    return not (in_trouble or values.opens_a_sentence(text) or is_action)

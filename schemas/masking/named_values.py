"""Find the secrets that follow their names: in variables, flags, headers, JSON, YAML, XML and sentences."""

import re
from collections.abc import Iterator

from schemas.masking import values
from schemas.masking.names import LONG_STEMS, LONGEST_NAME, SHORT_STEMS, Secrecy, secrecy_of
from schemas.masking.places import GAP, IS, NAME_AND_JOINT, Place
from schemas.masking.prose import is_named_secret
from schemas.masking.spans import MASK, MOST_PLACES, Span, bounded
from schemas.masking.values import GLANCE, QUOTE, matched, value_at

_HINTS = (*LONG_STEMS, *SHORT_STEMS)
_VALUE_THEN_NAME = re.compile(
    rf"""value{IS}(?=(?:\\?"[^"\n]{{1,4096}}+"|'[^'\n]{{1,4096}}+'|[^\s,:=>]{{1,4096}}+=?=?){GAP}
    (?:name|key){IS}{QUOTE}?(?P<name>[\w.-]{{1,{LONGEST_NAME}}}+)(?!{GAP}value))""",
    re.VERBOSE,
)
_SCHEME = re.compile(r"(?i:bearer|basic|token|negotiate|ntlm|api-?key|digest|oauth)(?:[ ]++|%20)(?=\S)")
_OTHER_SCHEME = re.compile(r"[A-Z][\w-]{1,30}+[ ]++")
_PARAMETERS = re.compile(r"""(?:[\w-]{1,40}+=(?:"[^"\n]*+"|[^\s,"'=]++)(?:,[ ]?(?=[\w-]{1,40}=))?)++""")
_COOKIE = r"""[\w.%$-]{1,100}+=(?:"[^\s";]++"|[^\s;"'\\\]]*+)"""
_COOKIES = re.compile(rf"{_COOKIE}(?:;[ ]?(?!(?i:path|domain|expires|max-age|samesite)=){_COOKIE})*+")
_SET_COOKIES = re.compile(rf"{_COOKIE}(?:;[^\n\"']{{1,200}}?,[ ]?{_COOKIE})++")  # as a client joins repeated headers
_LIST = re.compile(rf"\[(?=[^\W_]|\*|{QUOTE})|[\[(]\s{{0,40}}+(?={QUOTE})")
_NEXT_ITEM = re.compile(rf"{QUOTE},\s{{0,40}}+(?={QUOTE})")
_OBJECT = re.compile(rf"&?(?:map\[|[\w.]{{0,60}}+\{{(?:\s|\}}|{QUOTE}|\\n|\w{{1,40}}+[:=]))|[\[{{](?:[\s{{\]]|$)")
_IN_BRACES = re.compile(r"\{[^{}\n]{1,200}+\}(?![\w}])")
_UP_TO_SEMICOLON = re.compile(r"""[^;="'\n]{1,100}+(?=;)""")
_UP_TO_TAG = re.compile(r"(?:<!\[CDATA\[)?[^<]++(?=</)")
_PASSPHRASE = re.compile(r"[A-Za-z]++(?:[ ][A-Za-z\d]++){1,23}+(?=\r?\n|$)")
_BLOCK = re.compile(r"(?P<bar>[|>][+-]?)?\r?\n(?P<indent>[ ]{1,100}+)(?=\S)")


def _secrets_at(place: Place) -> list[Span]:
    joint, text, before = place.joint, place.text, place.before
    if joint["tag"]:
        is_element = before.endswith(("<", ":", 'name="', 'key="'))
        inner = matched(_UP_TO_TAG, text, place.start, len(text)) if is_element else ""
        return [(place.start, place.start + len(inner))] * values.is_secret(inner.strip()[:GLANCE], place.secrecy)
    if joint["aside"] and place.is_flag:
        place.start = joint.start("aside")
    if joint["next_line"] and not place.is_flag:
        return []
    if joint["colon"] or joint["pair"]:
        if block := _BLOCK.match(text, place.start):
            return _block(place, block)
        is_switch = before.endswith("/") and not before[-2:-1].strip()  # as Windows programs take them
        if joint["colon"] and not (joint["closed"] or is_switch) and before.endswith(("/", ":")):
            # It ends a path, an image's name or an ARN.
            place.secrecy = Secrecy.POSSIBLE if text[place.start - 1] == " " else Secrecy.NONE
    if _OBJECT.match(text, place.start):
        jar = matched(_IN_BRACES, text, place.start, len(text)) if "cookie" in place.name.lower() else ""
        return [(place.start, place.start + len(jar))]
    if is_list := joint["space"] is None and _LIST.match(text, place.start):
        place.start = is_list.end()
    if whole := _compound_value(place):
        return [(place.start, place.start + len(whole))]
    value = value_at(text, place.start, place.in_query)
    if not is_named_secret(place, value):
        return []
    spans = [value.span(text)]
    has_more = is_list or joint["equals"] == "("
    while has_more and len(spans) <= MOST_PLACES and (item := _NEXT_ITEM.match(text, spans[-1][1])):
        spans.append(value_at(text, item.end()).span(text))
    if not value.quote and (place.secrecy is Secrecy.PASSWORD or joint["pair"]) and (phrase := _phrase(place)):
        spans.append((place.start, place.start + len(phrase)))
    return spans


def _starts_line(place: Place) -> bool:
    return not place.before.rpartition("\n")[2].strip(" \t-")


def _block(place: Place, block: re.Match[str]) -> list[Span]:
    """YAML, with the value on the lines below."""
    line = place.before.rpartition("\n")[2]
    if place.secrecy < Secrecy.SECRET or (_starts_line(place) and len(block["indent"]) <= len(line)):
        return []
    if block["bar"]:
        lines = re.compile(rf".*+(?:\n{block['indent']}.*+)*+")
        return [(block.end(), block.end() + len(matched(lines, place.text, block.end(), len(place.text))))]
    value = value_at(place.text, block.end())
    is_key = place.text.startswith(":", value.end + len(value.quote))
    return [value.span(place.text)] if values.looks_chosen(value.text) and not is_key else []


def _compound_value(place: Place) -> str:
    """Cookies, a signature's parameters, or a value in braces. Otherwise it steps over a scheme such as Bearer."""
    text, name, end = place.text, place.name.lower(), len(place.text)
    if place.secrecy < Secrecy.SECRET or (place.joint["space"] is not None and not place.is_flag):
        return ""
    if name == "set-cookie" and (several := matched(_SET_COOKIES, text, place.start, end)):
        return several
    if "cookie" in name:
        return matched(_COOKIES, text, place.start, end)
    if place.secrecy is Secrecy.PASSWORD:
        return matched(_IN_BRACES, text, place.start, end) if place.before.endswith(";") else ""
    scheme = _SCHEME.match(text, place.start)
    if not scheme and name.endswith("authorization") and (other := _OTHER_SCHEME.match(text, place.start)):
        after = value_at(text, other.end()).text
        scheme = other if after == MASK or values.looks_chosen(after) else None
    if scheme and ("auth" in name or text[place.start].isupper()):
        place.start = scheme.end()
        return matched(_PARAMETERS, text, place.start, end)
    return ""


def _phrase(place: Place) -> str:
    """A password with spaces and no quotes, where something else says how far it goes."""
    if place.joint["equals"] and place.before.endswith(";"):
        return matched(_UP_TO_SEMICOLON, place.text, place.start, len(place.text))
    has_own_line = _starts_line(place) or "\n" in (place.joint["pair"] or "")
    if has_own_line and place.joint["space"] is None and place.text[place.start - 1] == " ":
        return matched(_PASSPHRASE, place.text, place.start, len(place.text))
    return ""


def _after_names(text: str, lowered: str) -> Iterator[Span]:
    position = 0
    while joint := NAME_AND_JOINT.search(lowered, position):
        position = joint.start("end")
        if joint.end() > position:
            place = Place(text, lowered, joint)
            spans = (_secrets_at(place) if place.secrecy else None) or [(joint.start(), joint.start())]
            yield from spans
            position = max(position, *(end for _, end in spans))


def _before_names(text: str, lowered: str) -> Iterator[Span]:
    for pair in _VALUE_THEN_NAME.finditer(lowered):
        value, secrecy = value_at(text, pair.end()), secrecy_of(text[slice(*pair.span("name"))])
        is_secret = values.is_secret(value.text, secrecy)
        yield value.span(text, pair.start("name")) if is_secret else (pair.start(), pair.start())


def find(text: str, lowered: str) -> list[Span]:
    for hint in _HINTS:
        if hint in lowered:
            spans = bounded(_after_names(text, lowered), text)
            return spans + bounded(_before_names(text, lowered), text) if "value" in lowered else spans
    return []

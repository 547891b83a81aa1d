"""What format 1 stored in place of a record. This protects nothing: it only tells which stored event a record repeats.

A derived id hashes the masked record, so these rules are part of that format. No result of theirs may change.
"""

import re
from bisect import bisect_right
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

_MASK = "***"
_FIELDS = {  # by the name of the class. All records had `message` and `attributes` masked too
    "PipelineRecord": ("phase", "reason", "policy", "error"),
    "ErrorSummary": ("error_kind", "message", "source"),
    "PluginRecord": ("args", "image", "reason", "error_log"),
    "KubernetesRecord": ("reason", "labels", "containers"),
    "Container": ("image",),
    "EmulatorRecord": ("reason", "urls"),
}
_HINTS = ("@", "-u", "pass", "pw", "psk", "secret", "token", "credential", "auth", "key", "sig", "bearer")
_NAME = (
    r"(?=[acpslt])(?:password|passwd|passphrase|passcode|secret|token|credentials?|authorization"
    r"|(?:api|access|secret|private|auth|app|account|license|session)[-_]?key"
    r"|(?<![a-z])(?:pass|pwd|pw|psk|auth|sig|signature)|(?-i:Pass|Pwd|Pw))"
)
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\"[^"]{0,512}\\")"""
_QUOTE = r"""\\?["']"""
_SCHEME = r"(?:(?:bearer|basic|token|digest|negotiate|ntlm|api-?key)\s++)?"
_FLAG = r"(?<![\w.-])(?>-|[\w.-]*?\.-)[\w.-]*"


def _rule(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_URL_PASSWORD = (_rule(r"://[^\s:/]{0,256}+:(?![0-9]{1,5}[/?])"), _rule("@"))
_URL_USER = _rule(r"(?P<keep>://)[^\s:/@]{1,512}+(?=@)")
_BARE_PASSWORD = (_rule(r"""(?<![^\s="'])[\w.-]{1,256}+:(?!//)"""), _rule(r"@(?!sha\d+:)"))
_USER_FLAG = _rule(r"(?P<keep>(?<!\S)(?:-u\s*+|--user[=\s]\s*+)[^\s:]{1,256}+:(?!//))\S++")
_NAMED = [
    _rule(rf"(?P<keep>[?&](?:[\w.-]{{0,64}}{_NAME}|key)=)[^\s&]++"),
    _rule(rf"""(?P<keep>{_NAME}(?:(?:{_QUOTE})?\s*+=|{_QUOTE}\s*+:)\s*+{_SCHEME})(?!\*\*\*&)(?:{_QUOTED}|\S++)"""),
    _rule(rf"(?P<keep>{_NAME}:\s*+{_SCHEME})(?:{_QUOTED}|\S++)"),
    _rule(rf"""(?P<keep>{_FLAG}{_NAME}(?:{_QUOTE},\s*+|\s++){_SCHEME})(?!--)(?:{_QUOTED}|\S++)"""),
    _rule(r"(?P<keep>\bbearer\s++)[\w.~+/=-]{8,}+"),
]
_ANY_NAMED = _rule(rf"""{_NAME}[\s\\"'=:]|key=|bearer""")  # only spares work
_SECRET_NAME = _rule(rf"{_NAME}$")
_IN_QUOTES = re.compile(rf"({_QUOTE}).*\1", re.DOTALL)
_WORD_WITH_AT = re.compile(r"(?<!\S)[^\s@]*+@\S*+")

S = TypeVar("S", bound=Struct)


def _hidden(secret: str) -> str:
    quoted = _IN_QUOTES.fullmatch(secret)
    return f"{quoted[1]}{_MASK}{quoted[1]}" if quoted else _MASK


def _hide(match: re.Match[str]) -> str:
    return match["keep"] + _hidden(match.string[match.end("keep") : match.end()])


def _hide_up_to_at(opening: re.Pattern[str], at: re.Pattern[str], word: str) -> str:
    """From each opening to the last `at` within 512 characters. As one pattern, this could take seconds."""
    ends, parts, kept, position = [each.start() for each in at.finditer(word)], [], 0, 0
    while ends and (opened := opening.search(word, position)):
        start = opened.end()
        position, count = start - 1, bisect_right(ends, start + 512)
        if count and ends[count - 1] > start:
            parts += [word[kept:start], _hidden(word[start : ends[count - 1]])]
            kept = position = ends[count - 1]
    return "".join([*parts, word[kept:]])


def _hide_in_address(match: re.Match[str]) -> str:
    word = match[0]
    if "://" in word:
        word = _URL_USER.sub(_hide, _hide_up_to_at(*_URL_PASSWORD, word))
    return _hide_up_to_at(*_BARE_PASSWORD, word) if ":" in word else word


def _apply_rules(text: str) -> str:
    folded = text.casefold()
    for hint in _HINTS:
        if hint in folded:
            break
    else:
        return text
    if "@" in text:
        text = _WORD_WITH_AT.sub(_hide_in_address, text)
    if "-u" in folded:
        text = _USER_FLAG.sub(_hide, text)
    if _ANY_NAMED.search(text):
        for rule in _NAMED:
            text = rule.sub(_hide, text)
    return text


_apply_rules_cached = lru_cache(maxsize=1 << 12)(_apply_rules)


def mask(text: str) -> str:
    return _apply_rules_cached(text) if len(text) <= 1024 else _apply_rules(text)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name[-32:]))


def mask_all(value: Any) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {name: _MASK if is_secret_name(name) else mask_all(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [mask_all(inner) for inner in value]
    if isinstance(value, Struct):
        return _with_masked(value, _FIELDS[type(value).__name__])
    return _MASK if isinstance(value, bytes) else value


def _with_masked(struct: S, names: tuple[str, ...]) -> S:
    return replace(struct, **{name: mask_all(value) for name in names if (value := getattr(struct, name))})


def mask_record(record: S) -> S:
    return _with_masked(record, ("message", "attributes", *_FIELDS.get(type(record).__name__, ())))

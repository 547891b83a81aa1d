"""Hide secrets in free text. Masking twice gives the same text, so stored records can be read again."""

import re
from functools import lru_cache
from typing import Any

MASK = "***"

# A name is secret when it ends in one of these: `--db-password` is, `--password-file` and `--max-tokens` are not.
# The lookahead, here and in _AT_IS_NEAR, only spares the engine work that cannot match.
_NAME = (
    r"(?=[acpslt])(?:password|passwd|passphrase|passcode|secret|token|credentials?|authorization"
    r"|(?:api|access|secret|private|auth|app|account|license|session)[-_]?key"
    r"|(?<![a-z])(?:pass|pwd|pw|psk|auth|sig|signature)|(?-i:Pass|Pwd|Pw))"
)
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\"[^"]{0,512}\\")"""  # the last is JSON inside a string
_QUOTE = r"""\\?["']"""
_SCHEME = r"(?:(?:bearer|basic|token|digest|negotiate|ntlm|api-?key)\s++)?"
_FLAG = r"(?<![\w.-])(?>-|[\w.-]*?\.-)[\w.-]*"  # Tried once for each word, or `.-.-.-` would take seconds.
_AT_IS_NEAR = r"(?-i:(?=[^@]{0,512}+@))"
_RULES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # scheme://user:secret@host. The secret may hold @ or /, so it runs to the word's last @. A port is none.
        rf"(?P<keep>://[^\s:/]{{0,256}}+:)(?![0-9]{{1,5}}[/?]){_AT_IS_NEAR}\S{{1,512}}(?=@)",
        # scheme://token@host
        r"(?P<keep>://)[^\s:/@]{1,512}+(?=@)",
        # user:secret@host, but not image:tag@sha256:...
        rf"""(?P<keep>(?<![^\s="'])[\w.-]{{1,256}}+:)(?!//){_AT_IS_NEAR}\S{{1,512}}(?=@(?!sha\d+:))""",
        # curl's -u user:secret
        r"(?P<keep>(?<!\S)(?:-u\s*+|--user[=\s]\s*+)[^\s:]{1,256}+:(?!//))\S++",
        # ?token=secret&...
        rf"(?P<keep>[?&](?:[\w.-]{{0,64}}{_NAME}|key)=)[^\s&]++",
        # password=secret, "password": "secret"
        rf"""(?P<keep>{_NAME}(?:(?:{_QUOTE})?\s*+=|{_QUOTE}\s*+:)\s*+{_SCHEME})(?!\*\*\*&)(?:{_QUOTED}|\S++)""",
        # Authorization: Bearer secret, password: secret
        rf"(?P<keep>{_NAME}:\s*+{_SCHEME})(?:{_QUOTED}|\S++)",
        # --password secret, and ['--password', 'secret'] in a traceback
        rf"""(?P<keep>{_FLAG}{_NAME}(?:{_QUOTE},\s*+|\s++){_SCHEME})(?!--)(?:{_QUOTED}|\S++)""",
        r"(?P<keep>\bbearer\s++)[\w.~+/=-]{8,}+",
    )
]
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
# Every rule needs one of these. Looking for them is far quicker than trying the rules.
_HINTS = ("@", "-u", "pass", "pw", "psk", "secret", "token", "credential", "auth", "key", "sig", "bearer")


def _hide(match: re.Match[str]) -> str:
    secret = match[0][len(match["keep"]) :]
    quoted = re.fullmatch(rf"({_QUOTE}).*\1", secret, re.DOTALL)
    quote = quoted[1] if quoted else ""
    return f"{match['keep']}{quote}{MASK}{quote}"


def _apply_rules(text: str) -> str:
    folded = text.casefold()
    if any(hint in folded for hint in _HINTS):
        for rule in _RULES:
            text = rule.sub(_hide, text)
    return text


_apply_rules_cached = lru_cache(maxsize=1 << 14)(_apply_rules)


def mask(text: str) -> str:
    # A plugin repeats its arguments on every record.
    return _apply_rules_cached(text) if len(text) <= 1024 else _apply_rules(text)


def mask_attributes(attributes: dict[str, str]) -> dict[str, str]:
    return {name: MASK if _SECRET_NAME.search(name) else mask(value) for name, value in attributes.items()}


def mask_all(value: Any) -> Any:
    """For decoded fields that are not a valid record, so that it is not known which are free text."""
    if isinstance(value, dict):
        return {name: MASK if _SECRET_NAME.search(name) else mask_all(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [mask_all(inner) for inner in value]
    if isinstance(value, bytes):  # which JSON would show in base64, where no rule finds a secret
        return MASK
    return mask(value) if isinstance(value, str) else value

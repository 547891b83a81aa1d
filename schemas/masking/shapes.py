"""Find the secrets that their own shape gives away: tokens with a known prefix, JWTs, private keys and the like."""

import re
import string
from base64 import b64decode
from collections.abc import Iterator

from schemas.masking import values
from schemas.masking.spans import Span, bounded
from schemas.masking.values import GLANCE, QUOTE

# What issuers put in front of a token, as gitleaks and detect-secrets know them.
_PREFIXES = r"""
    gh[pousr]_ github_pat_ gl(?:pat|dt|rt|ptt|cbt|ft|ffct|imt|agent|oas|soat)- GR1348941 xox[a-z][-.] whsec_ AIza ya29\.
    [sr]k_(?:live|test|prod)_ sk-(?:proj|ant|svcacct|admin)- GOCSPX- 1//0 dckr_[po]at_ hv[sbr]\. do[opr]_v1_ glc_ glsa_
    shp(?:at|ca|pa|ss)_ sq0(?:atp|csp)- dp\.(?:pt|st|ct|sa)\. dt0c01\. lin_api_ pplx- nvapi- PMAK- NRAK- sntry[su]_
    pscale_(?:tkn|oauth|pw)_ sb_secret_ tskey- figd_ HRKU- ATATT3 ATBB AKCp cmVmd ABSK bedrock-api-key- LTAI ops_eyJ
    AGE-SECRET-KEY-1 xkeysib- rdme_ CLOJARS_ (?:duffel|shippo)_(?:live|test)_ FLWSECK[_-] EZ[AT]K fio-u- sha256~ bkua_
    LS0tLS1CRUdJTi ZXlKaGJHY2lPaU eyJrIjoi
"""
# These also start ordinary names, such as `sk-learn-model-server`. A token has a long run without a dash.
_COMMON_PREFIXES = r"""
    sk- xapp- npm_ pypi- rubygems_ hf_ api_org_ SG\. ntn_ pul- pnu_ gsk_ xai- r8_ sgp_ sbp_ sq[upa]_ fo1_
    fm[12][ar]?_ p8e- sk_ tvly- pcsk_ lsv2_
"""
_WHOLE_TOKENS = r"""
    (?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}\b eyJ[\w-]{8,}+(?:\.[\w-]*+={0,2}){2,4}(?<!\.) dapi[\da-f]{32}\b SK[\da-f]{32}\b
    key-[\da-f]{32}\b EAA[A-Za-z\d]{60,}+ s\.[A-Za-z\d]{24}\b pat[A-Za-z\d]{14}\.[\da-f]{64} K10[\da-f]{64}::\S++
    SWMTKN-1-[\w-]{40,}+ [MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}+ [\da-f]{32}-us\d\d?\b (?:bot)?\d{8,10}:AA[\w-]{30,}+
    [\w~.]{3}\dQ~[\w~.-]{31,}+ [A-Za-z\d]{14}\.atlasv1\.[\w=-]{40,}+
"""
# It starts only where a word does, or after an escaped character such as \n or %3D.
_TOKEN = re.compile(
    rf"""(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-F]{{2}}))(?=[\w~./:-]{{16}})(?:
        (?:{"|".join(_PREFIXES.split())}|(?:{"|".join(_COMMON_PREFIXES.split())})(?=[\w.-]{{0,40}}?[A-Za-z\d]{{16}}))
        [\w+-]{{8}}(?:[\w+-]|[./](?=[\w+-])){{2,}}+={{0,2}}
        |(?<![_-])(?:{"|".join(_WHOLE_TOKENS.split())}))""",
    re.VERBOSE | re.ASCII,
)
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
    r"|webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/([\w/@-]{12,}+)"
)
_PASSWORD_HASH = re.compile(
    r"\$(?:2[abxy]|[156y]|apr1|argon2i?d?|scrypt|pbkdf2[\w-]{0,10})\$(?:[\w/$=+-]|[.,](?=\S)){20,}+"
)
_SCHEME = re.compile(r"(?:(bearer)|basic)(?:[ ]{1,8}+|%20)([\w.~+/-]{6,}+(?:={1,2}+(?![\w\"\\]))?+)(?!=[\w\"\\])")

_BREAK = r"(?:\s|\\{1,4}+[nr]){1,40}+"
_ARMOUR = re.compile(r"-{4,5}[ ]?(BEGIN|END)(?:[ +]|%20)([\w +%]{1,60}?)[ ]?-{4,5}")
_SECRET_LABEL = re.compile("PRIVATE|SECRET|Static key")
_HEADERS = rf"(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{1,100}}+{_BREAK})*+"
_LINE = r"(?:(?:[A-Za-z\d+/=]|\\/){16,}+|(?<=\n)[A-Za-z\d+/=]++$)"
_KEY_BODY = re.compile(rf"(?:{_BREAK})?({_HEADERS}{_LINE}(?:{_BREAK}{_LINE})*+(?:{_BREAK}[A-Za-z\d+/]++=++)?)")
_KEY_BODY_BACKWARDS = re.compile(r"(?:\s|n\\)*+([A-Za-z\d+/=]++(?:(?:\s|(?<=n)\\)++[A-Za-z\d+/=]{16,}+)*+)")
_BASE64 = re.compile(r"[A-Za-z\d+/=]{16}")
_PUTTY = re.compile(r"Private-Lines: \d++")
_SECRET_OBJECT = re.compile(rf"kind{QUOTE}?:[ ]?{QUOTE}?Secret\b")
_ITS_DATA = re.compile(
    rf"""\b(?:data|stringData){QUOTE}?:[ ]?(?:\{{([^{{}}]++)\}}|map\[([^\[\]]++)\]|\n([ ]++)(.*+(?:\n\3.*+)*+))"""
)

_AS_RUNS = bytes(ord("x" if chr(byte) in string.ascii_letters + string.digits + "_-" else " ") for byte in range(256))
_LONG_RUN = b"x" * 16


def _after_schemes(text: str, lowered: str) -> Iterator[Span]:
    for scheme in _SCHEME.finditer(lowered):
        start, value = scheme.start(2), text[slice(*scheme.span(2))].rstrip(".")
        is_secret = (values.looks_chosen(value[:GLANCE]) or len(value) > 15) if scheme[1] else _is_login(value)
        yield start, start + len(value) * is_secret


def _is_login(encoded: str) -> bool:
    try:
        login = b64decode(encoded.rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _private_keys(text: str) -> Iterator[Span]:
    """A clipped log may hold only the start of a key, or only its end."""
    opened, previous = False, 0
    for armour in _ARMOUR.finditer(text):
        is_secret = bool(_SECRET_LABEL.search(armour[2]))
        if is_secret and armour[1] == "BEGIN":
            if body := _KEY_BODY.match(text, armour.end()):
                yield body.span(1)
        elif is_secret:
            between = text[previous : armour.start()]
            if opened and any(map(str.isalnum, between)) and (_BASE64.search(between) or " " not in between.strip()):
                yield previous, armour.start()
            elif (body := _KEY_BODY_BACKWARDS.match(between[::-1])) and _BASE64.search(body[1]):
                yield armour.start() - body.end(1), armour.start() - body.start(1)
        opened, previous = is_secret and armour[1] == "BEGIN", armour.end()


def find(text: str, lowered: str) -> Iterator[Span]:
    if _LONG_RUN in lowered.encode().translate(_AS_RUNS) or "eyJ" in text:
        yield from ((each.start(), each.start() + len(each[0].rstrip("."))) for each in _TOKEN.finditer(text))
    if "bearer" in lowered or "basic" in lowered:
        yield from bounded(_after_schemes(text, lowered), text)
    if "----" in text:
        yield from _private_keys(text)
    if "hook" in text:
        yield from (hook.span(1) for hook in _WEBHOOK.finditer(text))
    if "$" in text:
        yield from (each.span() for each in _PASSWORD_HASH.finditer(text))
    if "Private-" in text:
        yield from (body.span(1) for each in _PUTTY.finditer(text) if (body := _KEY_BODY.match(text, each.end())))
    if "Secret" in text and _SECRET_OBJECT.search(text):
        yield from (data.span(data.lastindex or 0) for data in _ITS_DATA.finditer(text))

"""Where a value ends in text, and whether it looks like a secret, a setting or a word of a sentence."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from schemas.masking.names import Secrecy, words
from schemas.masking.spans import Span

# A value is judged by this many characters, and read to its end only to be masked. That keeps the time linear.
GLANCE = 100

QUOTE = r"""(?:\\{0,7}+["'`]|&quot;|%22)"""  # with backslashes, it is JSON inside a string
# A quote with nothing after it closes the string that the name is in: "Enter password: ".
_OPENING = re.compile(rf"""(?:\w{{1,16}}\()?[bru]?({QUOTE}|[\u2018\u201c])(?!\s|$|[,)\]}}](?:[\s"')\]}}]|$))""")
_CLOSING = {"\u2018": "\u2019", "\u201c": "\u201d"}
_BARE = re.compile(
    r"""(?:[^\s,;&\\<"'`]++|(?![,;&](?:amp;)?[A-Za-z_][\w.-]{1,40}+=|,[A-Z]\w{1,40}+:|\\[nr]|</|&quot;"""
    r"""|\\{0,7}+["'`](?:[\s,:;.)\]}>/\\]|$))\S)*+"""
)
_IN_QUERY = re.compile(r"""(?:[^\s&"'<\\%]++|%(?!26)|["'<\\](?=\w))*+""")
_PUNCTUATION = ",;:.)]}"

_NO_VALUE = re.compile(
    r"""[*x.\u2026-]*|-{4,}BEGIN|\W{1,3}|(?i:true|false|yes|no|on|off|null|nil|none|undefined)
    |[<\[(]?(?i:redacted|hidden|masked|filtered|omitted|sensitive|empty|unset|not\ set)>?
    |<[a-z][a-z _-]*>?|<[A-Z_]+>|VALUE|%[sdvq]|\{[a-z_]*\}?|\$?\{\{.*                 # placeholders
    |\$[{(][A-Za-z_]+[})]?|\$[A-Z]+_[A-Z_\d]+|\$(?:[A-Z]*(?:PASSWORD|TOKEN|SECRET|KEY))|%[A-Z_]+%  # variables
    """,
    re.VERBOSE,
)
_PATH = re.compile(r"(?:~|\.{1,2})?(?:/[a-z\d_.@-]+){2,}/?|/(?:app|root|tmp|home|src|data|workspace)|[A-Z]:\\.*")
_FILE = re.compile(r"[\w./~-]+\.(?:pem|key|crt|p12|pfx|jks|json|ya?ml|txt|pub|conf|env)|(?:~|\.{1,2}|/[A-Z]?[a-z]+)/.*")
_MEASURE = re.compile(
    r"""[(-]?\d{1,3}|(?:\d[\d.]{0,7}(?:[nmu]?s|m|h|d|[KMG]i?B?|%))+|v\d+|v?\d+(?:\.\d+)+(?:[:-]\w{1,8})?|\d+/\d+
    |\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?|\d\d?:\d\d[\d:.]*|0x[\dA-Fa-f]{1,12}|(?:GPIO|[A-Z])\d\d?
    |(?:localhost|[a-z][a-z\d-]*\.[a-z\d.-]+):\d{2,5}|[a-z][a-z+]*://.*|[a-z-]+/[a-z-]+|(?:SHA256|MD5):.*
    """,
    re.VERBOSE,
)
_WORDS = re.compile(r"[(\[]?[^\W\d_]++(?:[-_./':]{1,2}+(?:[^\W\d_]++|v?\d\d?(?!\w)))*+(?:\(\)?)?[!?]?")
_CODE = re.compile(
    r"(?i:x509|oauth2|https?2|pkcs\d+|asn1|base64|sha\d+|md5|utf-?8|ed25519|[hre]s256|s3|ec2|k8s|argon2\w*|krb5|ipv[46])"
    r"|[A-Z]{2,8}-\d{3,5}|AADSTS\d+|E[A-Z]{4,12}|E\d{3,5}|\*[a-z\d]+\.[A-Z]\w+|\w*(?:Error|Exception)"
)
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_UUID_OR_OBJECT = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|.*\.[a-z][a-z\d]{1,6}")
_RUN = re.compile(r"[A-Za-z\d+]{8,}")
_CHANGE = re.compile(r"[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")

# These say by themselves what went wrong.
_FAILURES = words("""
    error errors exception failed failure fail invalid expired denied refused rejected revoked missing required empty
    timeout timedout unauthorized unauthorised unauthenticated forbidden unavailable unreachable unknown unsupported
    unexpected malformed incorrect wrong mismatch canceled cancelled aborted interrupted exceeded exhausted throttled
    locked disabled eof notfound not conflict corrupt corrupted killed closed terminated illegal insufficient unbound
""")
_STATES = words("""
    ok valid set present provided found accepted enabled success succeeded successful passed granted allowed active
    inactive pending ready created updated changed unchanged deleted refreshed renewed rotated loaded configured skipped
    optional mandatory absent blank weak short long done bad stale needed unlimited auto default anonymous basic
    bearer digest oauth oidc ldap kerberos saml sasl mtls tls iam plain token password latest stable include omit
""")
GRAMMAR = words("""
    a an the is are was were be been has have had must may might can cannot can't could couldn't should would will does
    doesn't did didn't do don't isn't not no and or nor but if when while with without via to for from in into on at by
    of as than that this it its you your we there too also only instead flag flags option options argument arguments
    together parameter requires needs expects
""")
_DEMANDS = words("must should cannot can't ensure least")
_OPENERS = words("""
    connection context dial read write open close stat get post put head patch delete lookup rpc http https tcp unable
    permission access operation request response status server client service network host file resource exit exec
    signal deadline internal bad broken out end value field string length input user account secret secrets token
    password key credentials signature certificate crypto remote inappropriate authentication authorization please
    command quota rate minimum maximum try
""")


class Value(NamedTuple):
    start: int
    text: str  # its first GLANCE characters, without quotes or the punctuation after it
    quote: str
    pattern: re.Pattern[str]

    @property
    def end(self) -> int:
        """Of what was glanced at."""
        return self.start + len(self.text)

    def span(self, text: str, limit: int | None = None) -> Span:
        whole = matched(self.pattern, text, self.start, limit or len(text))
        return self.start, self.start + len(whole if self.quote else whole.rstrip(_PUNCTUATION) or whole)


def matched(pattern: re.Pattern[str], text: str, start: int, end: int) -> str:
    found = pattern.match(text, start, end)
    return found[0] if found else ""


@cache
def _up_to(quote: str) -> re.Pattern[str]:
    """A quote that is escaped, doubled or in the middle of a word is part of the value. A line's end is not."""
    closing = re.escape(_CLOSING.get(quote, quote))
    return re.compile(rf"(?:\w++|{closing}(?:{closing}|(?=\w))|(?!{closing})(?:\\\\|\\.|.))*+")


def value_at(text: str, start: int, in_query: bool = False) -> Value:
    if opening := _OPENING.match(text, start):
        quote, start = opening[1], opening.end()
        if text.startswith(quote, start) and not text.startswith(quote * 2, start):
            return Value(start, "", quote, _BARE)
        start += 2 * len(quote) * text.startswith(quote * 2, start)  # Python's and TOML's three quotes
        return Value(start, matched(_up_to(quote), text, start, start + GLANCE), quote, _up_to(quote))
    pattern = _IN_QUERY if in_query else _BARE
    return Value(start, matched(pattern, text, start, start + GLANCE).rstrip(_PUNCTUATION), "", pattern)


def is_no_secret(value: str, secrecy: Secrecy) -> bool:
    """Whether it is a switch, a placeholder or a file's path. For all but passwords, also a number or an address."""
    if len(value) < GLANCE and _NO_VALUE.fullmatch(value):
        return True
    if secrecy is Secrecy.PASSWORD:
        return bool(_PATH.fullmatch(value))
    lowered = value.lower()
    is_state = lowered in _STATES or lowered in _FAILURES
    return is_state or bool(_MEASURE.fullmatch(value) or _PATH.fullmatch(value) or _FILE.fullmatch(value))


@lru_cache(maxsize=1 << 12)
def is_words(value: str) -> bool:
    """Such as `refused`, `invalid_grant`, `kube-system/tls-2` and `x509`."""
    return bool(_CODE.fullmatch(value) or (_WORDS.fullmatch(value) and not looks_random(value)))


def is_failure(word: str) -> bool:
    return word.lower() in _FAILURES


def names_a_failure(value: str) -> bool:
    return bool(_CODE.fullmatch(value)) or not _FAILURES.isdisjoint(map(str.lower, _PART.findall(value)))


def is_complaint(text: str) -> bool:
    """A sentence such as "This field is required.", which a form gives under the name of its field."""
    each = text.lower().rstrip(".").split()
    is_rule = not _FAILURES.isdisjoint(each) or not _DEMANDS.isdisjoint(each)
    return is_rule and len(each) > 2 and not GRAMMAR.isdisjoint(each)


def names_a_state(value: str) -> bool:
    return value.lower() in _STATES and value.lower() not in ("password", "default")


def opens_a_sentence(value: str) -> bool:
    word = value.lower()
    return word in GRAMMAR or word in _OPENERS or word.endswith(("ed", "ing", "tion", "ly", "able"))


@lru_cache(maxsize=1 << 12)
def looks_chosen(value: str) -> bool:
    """As a password does that has a digit or a symbol in it."""
    return len(value) >= 4 and not (is_words(value) or " " in value or is_no_secret(value, Secrecy.SECRET))


def looks_random(value: str) -> bool:
    """As a generated key does: long, and often changing between digits, capitals and small letters."""
    if len(value) < 12:
        return False
    runs = "".join(_RUN.findall(value))
    changes = len(_CHANGE.findall(runs))
    return len(runs) >= 12 and changes >= 2 and changes * (4 if runs.isalpha() else 10) >= len(runs)


@lru_cache(maxsize=1 << 12)
def is_secret(value: str, secrecy: Secrecy) -> bool:
    """For a value that certainly belongs to a name of this secrecy."""
    if not secrecy or is_no_secret(value, secrecy):
        return False
    if secrecy is Secrecy.POSSIBLE:
        return looks_random(value) and not _UUID_OR_OBJECT.fullmatch(value)
    return secrecy is not Secrecy.LIKELY or (looks_chosen(value) and not value.isdigit())

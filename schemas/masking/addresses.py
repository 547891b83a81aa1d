"""Find the credentials in front of a host: `scheme://user:password@host`, with or without the scheme."""

import re
from collections.abc import Iterator

from schemas.masking import values
from schemas.masking.names import Secrecy, words
from schemas.masking.spans import Span, bounded
from schemas.masking.values import GLANCE

# An address has no space. In JSON or a list, it also ends at a quote with punctuation after it.
_WORD_WITH_AT = re.compile(r"(?<!\S)[^\s@]*+@\S*+")
_BOUNDARY = re.compile(r"""["'](?:[,:;)\]}>]|$)|\\n|(?<![\w+.-])(?=[a-zA-Z][\w+.-]{0,30}+:\\?/\\?/)""")
_SCHEME = re.compile(r"([\w+.-]*+):\\?/\\?/")
_URL_USER = re.compile(r"[^:/?#\[]*+:(?!\d{1,5}(?:[/?#]|,[\w.-]+:\d))")
_DATABASE_USER = re.compile(r"[\w-]*+:(?=\d{1,5}/[^@?=]{1,100}+@)")  # whose password only starts like a port
_LONE_USER = re.compile(r"[^:/?#@]++(?=@)")
_REST_OF_URL = re.compile(r"[^,;|]*+")
_ITEM = re.compile(r"""(?:[^,;|"<]++|[,;|](?![\w.-]{1,64}+[:=])|<(?!/))++""")  # of a list, or of a struct's fields
_BARE_USER = re.compile(r"(?<![\w.%+\\-])([\w.%+\\-]++(?:@[\w.-]++)?):(?![:']|\w{1,40}+>)")
_AT_HOST = re.compile(r"(?<!/)@(?!sha\d+:)(?=[\w\[$({<%/])")
_SURE_HOST = re.compile(r"@(?:[\w-]++(?:\.[\w-]++)++(?::\d++)?|[\w-]++:\d++|localhost|tcp\([^)]{0,100}\))(?![^/?,;)])")
_NO_HOST = re.compile(
    r"@(?:v?\d++(?:\.[\dx]++){0,2}+(?:-[\w.]++)?|\d++(?:fps|[kM]?Hz)|latest|[\w-]++\.service)(?![\w.:-])"
)
_JAVA_OBJECT = re.compile(r"[a-z]\w*+(?:\.[\w$]++)++@[\da-f]{5,8}(?![\w.-])")
# Before a colon, these say what kind of thing the rest is.
_LABELS = words("""
    mailto sip sips xmpp acct npm pkg arn urn serviceaccount group from to cc bcc email mail sender owner author contact
    principal debug info warn warning error fatal critical nodedown pid
""")
_DATABASES = ("sql", "postgres", "mongodb", "redis", "amqp")
_LOGIN_SCHEMES = ("ssh", "ftp", "rsync", "sql", "postgres", "mongodb", "abfs", "wasb", "git")


def _password_end(text: str, start: int, end: int) -> int:
    """A password may hold an @, so it runs to the first one that a host surely follows, or else to the last."""
    last = 0
    for at in _AT_HOST.finditer(text, start, end):
        last = at.start()
        if _SURE_HOST.match(text, last, min(end, last + 300)):
            break
    return last


def _in_url(text: str, scheme: re.Match[str], end: int) -> Span | None:
    start = scheme.end()
    is_database = any(each in scheme[1] for each in _DATABASES)
    user = _URL_USER.match(text, start, end)
    if user := user or (_DATABASE_USER.match(text, start, end) if is_database else None):
        if not (at := _password_end(text, user.end(), end)):
            user = None
        elif not values.is_no_secret(text[user.end() : at][:GLANCE], Secrecy.PASSWORD):
            is_token = values.looks_random(user[0][:GLANCE]) and "@" not in user[0]  # TOKEN:x-oauth-basic@
            return start if is_token else user.end(), at
    if (lone := _LONE_USER.match(text, start, end)) and _AT_HOST.match(text, lone.end()):
        name, is_login = lone[0][:GLANCE], any(each in scheme[1].lower() for each in _LOGIN_SCHEMES)
        if values.looks_random(name) or (not is_login and (values.looks_chosen(name) or len(name) > 10)):
            return lone.span()
    if user and values.looks_random(user[0][:GLANCE]):  # KEY:@host
        return start, user.end() - 1
    return None


def _without_scheme(text: str, start: int, end: int) -> Span | None:
    user = _BARE_USER.search(text, start, end)
    if not user or not (at := _password_end(text, user.end(), end)):
        return None
    name, password = user[1], text[user.end() : at]
    if name == "jdbc":  # Oracle's user/password@host
        return (user.end() + password.index("/") + 1, at) if "/" in password else None
    is_principal = name == "User" or (name == "system" and ":" in password)  # Kafka's and Kubernetes'
    is_path = "@" in name and "/" in password and values.is_words(password[:GLANCE])  # git@host:org/repo@ref
    if name.lower() in _LABELS or is_principal or is_path or values.is_no_secret(password[:GLANCE], Secrecy.PASSWORD):
        return None
    is_time = name[-2:].isdigit() and password[:2].isdigit() and password[2:3] in ("", ":")
    if is_time or _NO_HOST.match(text, at, end) or _JAVA_OBJECT.match(text, user.end(), end):
        return None
    return user.end(), at


def _in_part(text: str, start: int, end: int) -> Iterator[Span]:
    if scheme := _SCHEME.match(text, start, end):
        yield (span := _in_url(text, scheme, end) or (start, start))
        start = span[1] + len(values.matched(_REST_OF_URL, text, span[1], end))
    for item in _ITEM.finditer(text, start, end):
        if "@" in item[0]:
            yield _without_scheme(text, *item.span()) or (item.start(), item.start())


def _in_words(text: str) -> Iterator[Span]:
    for word in _WORD_WITH_AT.finditer(text):
        start, ends = word.start(), (each.span() for each in _BOUNDARY.finditer(text, *word.span()))
        for end, following in [*ends, (word.end(), 0)] if ":" in word[0] else ():
            if text.find("@", start, end) >= 0:
                yield from _in_part(text, start, end)
            start = following


def find(text: str) -> list[Span]:
    return bounded(_in_words(text), text) if "@" in text and ":" in text else []

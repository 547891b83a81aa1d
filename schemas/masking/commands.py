"""Find the passwords that well-known programs take in a form which names no secret, such as `mysql -pSECRET`."""

import re
from collections.abc import Iterator

from schemas.masking import values
from schemas.masking.names import Secrecy
from schemas.masking.spans import Span, bounded
from schemas.masking.values import QUOTE, Value, value_at

_SPACE = r"""(?:[ \t]{1,20}+|\\?["'],[ ]?)"""  # also between the items of a list
_WORD = r"[^\s|;]{1,200}+"
_ARGUMENTS = r"""(?:\\?["'],[ ]?|[ \t]++)(?:[^\n|;]|\\\n){0,300}?(?<![^\s"'])"""
# By program, what comes just before its password.
_PROGRAMS = {
    "mysql mysqldump mysqladmin mariadb mariadb-dump 7z unrar": r"-p(?=[^\s,])",
    "sshpass": rf"-p{_SPACE}?",
    "login mongo mongosh mongodump mongorestore cqlsh": rf"-p(?:{_SPACE}|=)",
    "redis-cli valkey-cli": rf"-a{_SPACE}",
    "mosquitto_pub mosquitto_sub sqlcmd bcp ipmitool zip unzip": rf"-P{_SPACE}",
    "ldapsearch ldapadd ldapmodify ldapwhoami": rf"-w{_SPACE}",
    "snmpwalk snmpget": rf"-[cAX]{_SPACE}",
    "openssl": rf"-[kK]{_SPACE}",
    "curl": rf"-b{_SPACE}(?={QUOTE}?[\w.-]{{1,100}}+=)",
    "smbclient rpcclient": rf"-U{_SPACE}?[^\s%]{{1,100}}+%",
    "htpasswd": rf"-[a-zA-Z]{{0,5}}b[a-zA-Z]{{0,5}}[ ](?:{_WORD}[ ]){{1,2}}(?=[^\s|;>&])",
    "sqlplus": r"\w{1,100}+/",
    "lftp": rf"-u{_SPACE}[^\s,]{{1,100}}+,",
    "nmcli": r"password[ ]",
    "rabbitmqctl": rf"(?:add_user|change_password|authenticate_user)[ ]{_WORD}[ ]",
    "net": rf"/user:{_WORD}[ ](?!/)",
    "ConvertTo-SecureString": r"(?:-String[ ]|(?=['\"]))",
}
_BEFORE_PASSWORD = {name: _ARGUMENTS + before for names, before in _PROGRAMS.items() for name in names.split()}
_PROGRAM = re.compile(rf"""(?:{"|".join(_BEFORE_PASSWORD)})(?=[\s"'\\])""")
_HINT = re.compile(r"""[ "']-|sqlplus|nmcli|rabbitmqctl|/user:""")
_USER_FLAG = re.compile(
    rf"""-(?<![^\s"'\[]-)(?:[sSLkfv]{{0,4}}[uU](?:{_SPACE}|=)?|-(?:proxy-)?user(?:name)?(?:{_SPACE}|=))
    (?P<quote>{QUOTE})?(?P<user>[\w.@$\\{{}}-]{{0,100}}+)
    (?::(?!//)|{QUOTE}??{_SPACE}{QUOTE}?(?P<flag>-p){_SPACE})""",
    re.VERBOSE,
)
_OWNER = re.compile(r"\d+|\$.*|root|nobody|\w*group|users|staff|wheel|www-data|app|appuser|node|nonroot|ubuntu")
_PORTS = re.compile(r"(?:[\d.-]+:)*\d{1,5}(?:-\d+)?(?:/(?:tcp|udp))?")
_RUNS_AS = re.compile(r"\b(?:docker|podman|nerdctl|compose|sudo|runuser|git)\b(?!.*(?:curl|wget|http))")
_PIPED = re.compile(
    rf"(?:echo|printf)[ ](?:-n[ ])?(?={_WORD}[ ]?\|[^\n|]{{0,200}}?(?:--password-stdin|sudo -s|chpasswd))"
)
_SQL = re.compile(r"identified (?:with \w{1,40} )?by[ ](?=\\?['\"])")


def _password(text: str, value: Value) -> Span:
    is_password = not value.text.startswith("-") and values.is_secret(value.text, Secrecy.PASSWORD)
    return value.span(text) if is_password else (value.start, value.start)


def _of_programs(text: str) -> Iterator[Span]:
    position = 0
    while program := _PROGRAM.search(text, position):
        start, position = program.span()
        before = re.compile(_BEFORE_PASSWORD[program[0]]).match(text, position)
        if before and not text[start - 1 : start].isalnum():
            start, position = _password(text, value_at(text, before.end()))
            yield start, position
        else:
            yield start, start


def _is_owner(user: str, group: str, line: str) -> bool:
    """Whether these are the user and the group that a container runs as. `line` is the command up to them."""
    if (_OWNER.fullmatch(user) or group.endswith("group")) and _OWNER.fullmatch(group):
        return not (user.isalpha() and group.isdigit() and len(group) > 5)
    return (group.isdigit() or values.is_words(group)) and bool(_RUNS_AS.search(line))


def _of_users(text: str, lowered: str) -> Iterator[Span]:
    """`-u user:password` and `-u user -p password`."""
    position = 0
    while flag := _USER_FLAG.search(text, position):
        position, user = flag.end(), flag["user"]
        value = value_at(text, position)
        if flag["flag"]:
            is_other = bool(_PORTS.fullmatch(value.text))
        else:
            if flag["quote"]:
                value = value_at(text, flag.start("quote"))
                value = value._replace(start=position, text=value.text.partition(":")[2])
            line = lowered[max(0, flag.start() - 200) : flag.start()].rpartition("\n")[2]
            is_other = _is_owner(user, value.text, line)
        if not value.text and not flag["flag"] and values.looks_random(user):  # -u KEY:
            yield flag.span("user")
        else:
            start, position = (position, position) if is_other else _password(text, value)
            yield start, position


def _after(opening: re.Pattern[str], text: str, lowered: str) -> Iterator[Span]:
    position = 0
    while found := opening.search(lowered, position):
        start, position = _password(text, value_at(text, found.end()))
        yield start, position


def find(text: str, lowered: str) -> list[Span]:
    spans = []
    if text[0] == "-" or _HINT.search(text):
        spans += bounded(_of_programs(text), text) + bounded(_of_users(text, lowered), text)
    if "|" in text:
        spans += bounded(_after(_PIPED, text, lowered), text)
    if "identified " in lowered:
        spans += bounded(_after(_SQL, text, lowered), text)
    return spans

"""The places in a text where a secret's name is joined to what may be its value."""

import re
import string

from schemas.masking.names import LONG_STEMS, LONGEST_NAME, SECRET_KEYS, SHORT_STEMS, Secrecy, secrecy_of
from schemas.masking.values import QUOTE

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_KEY_OWNERS = tuple(f"{owner} " for owner in SECRET_KEYS)  # as in "API key"
_COLOUR = r"(?:\x1b\[[\d;]{0,12}+m){0,3}+"
GAP = r"""(?:[\s"',;]|\\{1,8}+[nrt"']){0,100}+"""
IS = rf"{QUOTE}?[ \t]{{0,8}}+[:=>][ \t]*+"
_ASIDE = r"(?:(?:value|provided|given|supplied|used):?|\||->|for[ ](?:user[ ])?[^\s:]{1,60}+(?::|[ ]is))[ ]"
_COMMENT = r"(?:[ ]{1,20}+\#[^\n]{0,100}+)?"
# From a stem to the end of its name, and what joins that to a value. It reads text in lower case.
NAME_AND_JOINT = re.compile(
    rf"""(?:{"|".join(LONG_STEMS)}|(?:{"|".join(SHORT_STEMS)})(?![a-z]))(?:[a-z\d_-]++|\.(?!\.{{1,40}}+:))*+(?P<end>){_COLOUR}
    (?:(?P<pair>(?:</\w{{1,12}}>)?{_COMMENT}{GAP}(?:type{IS}{QUOTE}?\w{{1,20}}{GAP})?<?(?:parameter)?value{IS})
      |(?P<closed>{QUOTE}\]?|\])?[ \t]*+(?:
        (?P<equals>:=|=>|=(?!=\s)|%3d|\\u003d|:\s{{0,40}}+\{{\s{{0,40}}+{QUOTE}?value{IS}|\((?={QUOTE}))
        |(?P<colon>\.{{0,40}}+:(?!:|//)|%3a)|(?P<comma>,(?:\s|\\n){{0,40}}+(?={QUOTE}))|(?P<tag>>)
        |(?P<next_line>(?:\r?\n|\\n)[ ]{{0,100}}+-[ ]|\\\r?\n|\\n)
        |(?<=[ \t])(?:(?P<verb>(?:is|was|(?:set[ ])?to):?[ ])|(?P<aside>{_ASIDE}))?(?P<space>)
      )[ \t]*+{_COLOUR})?""",
    re.VERBOSE,
)


class Place:
    """One name in a text, and what stands around it. Its value is at `start`, and `before` is in lower case."""

    def __init__(self, text: str, lowered: str, joint: re.Match[str]) -> None:
        self.text, self.joint, self.start = text, joint, joint.end()
        end = joint.start("end")
        earliest = max(0, end - LONGEST_NAME)
        self.name_start = earliest + len(text[earliest:end].rstrip(_NAME_CHARACTERS))
        if text[self.name_start - 1 : self.name_start + 1] in ("\\n", "\\t"):
            self.name_start += 1
        self.name = text[self.name_start : end].rpartition("..")[2]
        self.before = lowered[max(0, self.name_start - 60) : self.name_start]
        self.secrecy = Secrecy.NONE if self.name.endswith(".") else secrecy_of(self.name)
        self.in_query = self.before.endswith(("?", "&", "&amp;")) and bool(joint["equals"])
        self.is_flag = self.name.startswith("-") and not self.name.startswith("---")
        if self.secrecy is Secrecy.POSSIBLE:
            if self.in_query or self.before.endswith(_KEY_OWNERS):
                self.secrecy = Secrecy.SECRET
            elif self.is_flag:
                self.secrecy = Secrecy.LIKELY
        elif self.in_query and self.name in ("code", "appid"):
            self.secrecy = Secrecy.POSSIBLE

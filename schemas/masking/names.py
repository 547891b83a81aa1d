"""What the name of a variable, flag, header or key says about its value."""

import re
from enum import IntEnum
from functools import lru_cache


class Secrecy(IntEnum):
    NONE = 0
    POSSIBLE = 1  # `key`, `session`: a secret if the value looks random
    LIKELY = 2  # `token_for_ci`, `salt`: a secret unless the value is words
    SECRET = 3  # `api_key`, `token`
    PASSWORD = 4  # a secret that a person chose, so it may be any word


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Every name that is not NONE has one of these, in lower case. The short ones end a word.
LONG_STEMS = (
    *("pass", "pw", "secret", "token", "key", "cred", "auth", "cookie", "sess", "signature", "bearer", "psk"),
    *("mnemonic", "phrase", "dockerc", "code", "appid", "assertion", "community"),
)
SHORT_STEMS = ("sig", "pin", "pat", "otp", "jwt", "sas", "sid", "salt", "pepper", "hmac")

_PASSWORD_ENDS = ("password", "passwd", "passphrase", "passcode", "passwort", "pass", "pwd", "pw", "psk")
_PASSWORD_PAIRS = words("password passphrase passcode seedphrase accesscode snmpcommunity")
_CODE_OWNERS = words("auth authorization recovery backup activation pairing verification security")
_SECRET_ENDS = (
    *("secret", "token", "credential", "credentials", "creds", "authorization", "cookie", "sessid", "jsessionid"),
    *("dockerconfigjson", "dockercfg", "basicauth", "secretkeybase"),
)
_WHOLE_WORDS = {
    **dict.fromkeys(words("mnemonic seedphrase"), Secrecy.PASSWORD),
    **dict.fromkeys(words("auth cred cookies jwt bearer sessionid masterauth pin otp totp"), Secrecy.SECRET),
    **dict.fromkeys(words("passwords secrets tokens apikeys pat sas salt pepper hmac"), Secrecy.LIKELY),
    **dict.fromkeys(words("sig signature session sid keys assertion"), Secrecy.POSSIBLE),
}
_ORDINARY = words("""
    bypass compass encompass overpass underpass surpass trespass lowpass highpass bandpass multipass askpass oldpwd
    nopasswd htpasswd chpasswd sshpass monkey donkey turkey hockey jockey whiskey turnkey hotkey pkey fkey pubkey
""")
SECRET_KEYS = words("""
    api access secret private priv auth app application account license licence session master encryption encrypt
    decryption signing sign ssh client shared subscription hmac aes jwt service admin root deploy stream unseal crypto
    cipher tls ssl gpg pgp fernet functions consumer write webhook
""")
_PLAIN_KEYS = words("""
    public pub primary foreign unique duplicate partition sort shard range hash row cache routing idempotency topology
    label annotation taint toleration map object lookup index group order sharding project issue message record lock
    context config metadata tag parameter attribute field s3 dedup correlation registry host hot publishable
    such invalid missing unknown job task item entry node pod queue topic column table join search filter selector
    resource owner parent leader start end first last next source target state event metric name id by get
""")
# After a secret's name, these leave it one: DB_PASSWORD_OLD.
_VARIANTS = words("""
    old new current previous next prod production staging stage dev test live local primary secondary backup default
    value val data string str text plain plaintext raw b base hex pem json encoded enc encrypted hash hashed header
    confirm confirmation a v
""")
# And these make it the name of something about a secret: --password-file.
_ABOUT = words("""
    file files filename path dir directory folder location name names ref id ids uid url uri endpoint host server port
    address addr type kind mode method methods mechanism provider scheme format algorithm alg encoding version length
    len size count limit max min ttl timeout expiry expiration expires lifetime age time at in interval seconds policy
    enabled disabled required stdin env var prompt command cmd prefix field user username email issuer audience scope
    scopes namespace arn region source store manager error err status state reason authentication encryption usage go
    bucket rate py js ts rs rb java cc cpp yaml yml txt com org io net
""")
# Before it, these make it a switch or a number: --no-password.
_SWITCHES = words("no use using ask has is require requires skip enable disable allow prompt show max min num page")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
LONGEST_NAME = 128


def _of_key(owner: str, is_variable: bool) -> Secrecy:
    if owner in _PLAIN_KEYS:
        return Secrecy.POSSIBLE if is_variable and not owner.startswith("pub") else Secrecy.NONE
    return Secrecy.SECRET if owner or is_variable else Secrecy.POSSIBLE


def _of_word(before: str, word: str, is_variable: bool) -> Secrecy:
    if word in _ORDINARY:
        return Secrecy.NONE
    if word.endswith("key"):
        return _of_key(word.removesuffix("key") or before, is_variable)
    if word.endswith(_PASSWORD_ENDS) or before + word in _PASSWORD_PAIRS:
        return Secrecy.PASSWORD
    if word == "secret" and (is_variable or before == "pull"):  # An imagePullSecret is only the name of one.
        return Secrecy.POSSIBLE if before == "pull" else Secrecy.PASSWORD
    if word.endswith(_SECRET_ENDS):
        return Secrecy.SECRET
    if (word == "keys" and before in SECRET_KEYS) or (word == "code" and before in _CODE_OWNERS):
        return Secrecy.LIKELY
    secrecy = _WHOLE_WORDS.get(word, Secrecy.NONE)
    return Secrecy.SECRET if is_variable and before and secrecy is Secrecy.LIKELY else secrecy


@lru_cache(maxsize=1 << 12)
def secrecy_of(name: str) -> Secrecy:
    """`name` has at most LONGEST_NAME characters. Its case, separators and numbers are only used to find its words."""
    parts, is_variable = [word.lower() for word in _WORD.findall(name)], name.isupper()
    while len(parts) > 1 and parts[-1] in _VARIANTS:
        parts.pop()
    if not parts:
        return Secrecy.NONE
    each = [_of_word(before, word, is_variable) for before, word in zip(["", *parts], parts, strict=False)]
    if each[-1]:
        return min(each[-1], Secrecy.LIKELY) if len(parts) > 1 and parts[-2] in _SWITCHES else each[-1]
    if parts[-2:] in (["secret", "id"], ["session", "id"]):  # Vault's is a password, and so is a web server's.
        return Secrecy.LIKELY if parts[-2] == "secret" else Secrecy.POSSIBLE
    if parts[-1] in _ABOUT or max(each) < Secrecy.SECRET:
        return Secrecy.NONE
    is_named = Secrecy.PASSWORD in each or "secret" in parts or "token" in parts
    return Secrecy.SECRET if is_variable and is_named else Secrecy.LIKELY

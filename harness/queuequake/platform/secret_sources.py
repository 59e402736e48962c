"""Which parts of an environment variable or a scenario's text are secret."""

import os
import re
from collections.abc import Iterator
lazy from urllib.parse import unquote

# Each is matched against one word of a name, so KEYBOARD, AUTHOR and TOKENIZERS do not count.
_SECRET_WORD = re.compile(
    r"\w*(SECRETS?|TOKENS?|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|WEBHOOKS?)\d*"
    r"|(API|APP|ACCESS|AUTH|SECRET|PRIVATE|MASTER|LICENSE|SIGNING|ENCRYPTION)?KEYS?\d*"
    r"|(DB|PG|SSH|SMTP|REDIS|REQUIRE)?(PASS|PWD)|PW|AUTH|AUTHORIZATION|PRIVATE|SALT|CREDS"
)
# As the last word, these name something about a secret: SSH_AUTH_SOCK, POSTGRES_HOST_AUTH_METHOD.
_ATTRIBUTE_WORD = re.compile(
    r"SOCK|SOCKET|FILE|DIR|METHOD|MODE|TYPE|NAME|USER|USERNAME|HOST|DOMAIN|PORT|PREFIX|HEADERNAME|PROVIDER"
    r"|BACKEND|MODEL|ALGORITHM|ENABLED|REQUIRED|TTL|TIMEOUT|LIFETIME|EXPIRY|LENGTH|SECONDS"
)
# Before KEY, these make it an identifier.
_IDENTIFIER_KEY = re.compile(
    r"(?:^|_)(ROUTING|PARTITION|SORT|CACHE|QUEUE|JOBS?|STREAM|LOCK|IDEMPOTENCY|PRIMARY|FOREIGN|PUBLIC)_KEYS?$"
)
_FLAG = re.compile(r"true|false|yes|no|on|off|none|null|enabled|disabled|required|\d{0,3}|.{0,2}", re.I)
_URL = re.compile(r"[\w+.-]+://\S*")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+|[^@\s]+)@")
_URL_USER = re.compile(r"://([^/:@\s]+)@")
_PARAMETER = re.compile(
    r"(?<![\w.-])(--[\w-]+(?= +[^\s-])|[\w.-]+(?==))(?:=| +)(?:'([^']+)'|\"([^\"]+)\"|([^\s&;'\"]+))"
)
_JSON_MEMBER = re.compile(r'"([\w.-]+)"\s*:\s*"([^"]+)"')
_BEARER_TOKEN = re.compile(r"\b(?:Bearer|Basic) +([\w.~+/=-]{12,})")


def is_secret_name(name: str) -> bool:
    words = re.findall(r"[A-Z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
    if words in ([], ["PWD"]) or _ATTRIBUTE_WORD.fullmatch(words[-1]):
        return False
    return any(map(_SECRET_WORD.fullmatch, _IDENTIFIER_KEY.sub("", "_".join(words)).split("_")))


def is_secret_variable(name: str, value: str) -> bool:
    """Whether the whole of `value` is secret."""
    if not is_secret_name(name) or _FLAG.fullmatch(value.strip()):
        return False
    if _URL.fullmatch(value):
        # A webhook's URL is its credential. AUTH_URL or REDIS_PRIVATE_URL is only an address.
        return bool(re.search("WEBHOOK|SECRET", name, re.I))
    return not (value.startswith(("/", "./")) and os.path.exists(value))  # noqa: PTH110 (Path may raise)


def find_embedded_secrets(name: str, text: str) -> Iterator[str]:
    """The credentials inside `text`, the value of `name`: in URLs, as `password=VALUE`, and bearer tokens."""
    found = _URL_PASSWORD.findall(text)
    # With no password, the user part of a URL is often a token, as in a Sentry DSN.
    found += [user for user in _URL_USER.findall(text) if len(user) >= 20 or name.upper().endswith("DSN")]
    found += _BEARER_TOKEN.findall(text)
    for parameter, *values in (*_PARAMETER.findall(text), *_JSON_MEMBER.findall(text)):
        value = "".join(values)
        # `key=` usually names a job, and `token=lease_token` a column.
        is_identifier = parameter.lstrip("-").lower() == "key" or re.fullmatch(r"[a-z_.:]+", value)
        if is_secret_variable(parameter, value) and ("passw" in parameter.lower() or not is_identifier):
            found.append(value)
    for secret in found:
        if not re.match(r"""["']?(\$[{(A-Za-z_]|[{`]|%s|\*\*\*)""", secret):  # a reference or a placeholder
            yield from dict.fromkeys((secret, unquote(secret)))

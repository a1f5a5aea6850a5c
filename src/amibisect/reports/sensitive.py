"""Where a text holds something private. Every rule takes time linear in the text's length.

A pattern here starts only at the beginning of a word, and repeats possessively or boundedly.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int
    kind: str  # names what was hidden: account, address, host, secret...


@dataclass(frozen=True)
class Rule:
    kind: str
    pattern: re.Pattern[str]  # hides its group `hide`, or else the whole match
    applies: Callable[[re.Match[str]], bool] = bool

    def spans(self, text: str) -> Iterator[Span]:
        part = self.pattern.groupindex.get("hide", 0)
        for match in self.pattern.finditer(text):
            if self.applies(match):
                yield Span(*match.span(part), self.kind)


ADDRESS = re.compile(r"(?<![\w])(?<!\w\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)", re.ASCII)
ACCOUNT = re.compile(
    r"(?<![A-Za-z0-9])(?<!\d\.)(?<!(?:-[0-9a-f]{4}){3}-)"  # not a fraction, or the end of a UUID
    r"\d{12}(?![A-Za-z0-9]|\.\d| bytes)",
    re.ASCII,
)

_PRIVATE_NETWORKS = tuple(
    map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"))
)
_BEFORE_A_VERSION = re.compile(r"(?i)(?:version:? |(?:nvidia|tensorrt|cuda)[\w-]*==|tensorrt )$")
_SIGNED = re.compile(r"(?i)[?&;][\w-]{0,40}(?:signature|sig|credential|token)=")
_NOT_HOSTS = ("threading.local", "rc.local", "localhost.localdomain")


def _is_private_address(match: re.Match[str]) -> bool:
    try:
        address = ipaddress.ip_address(match[0].rstrip(":"))
    except ValueError:
        return False
    if address.version == 6:
        return True
    before = match.string[max(match.start() - 40, 0) : match.start()]
    private = any(address in network for network in _PRIVATE_NETWORKS)
    return private and not _BEFORE_A_VERSION.search(before)


def _looks_random(match: re.Match[str]) -> bool:
    """Base64 of random bytes has many letters of both cases. Paths, names and hex do not."""
    word = match[0]
    return min(sum(map(str.isupper, word)), sum(map(str.islower, word))) >= len(word) / 5


_TOKEN_PREFIXES = (
    r"(?:AKIA|ASIA|AROA|AIDA)[A-Z0-9]{12,}+",
    r"(?:gh[pousr]_|github_pat_|glpat-|dckr_pat_|nvapi-|xox[abprs]-|AIza|pypi-Ag)[\w-]{12,}+",
    r"(?:hf_|npm_)[A-Za-z0-9]{20,}+",
    r"sk-[\w-]{20,}+",
    r"(?:eyJ|k8s-aws-v1\.)[\w.=-]{16,}+",
)
_PRIVATE_HOSTS = (
    r"(?:ip|ec2)(?:-\d{1,3}){4}(?!\d)(?:\.[a-z][\w-]*+)*+",
    r"(?:[\w-]{1,63}+\.){1,8}(?:internal|local|localdomain|corp|lan|intranet|home\.arpa)"
    r"(?![\w(-]|\.\w)",
    r"[0-9A-Fa-f]{32}\.(?:[\w-]{1,30}+\.){2}eks\.amazonaws\.com",
)

# These can match inside one word. The others need a space or a sign.
_WORD_RULES = (
    Rule("token", re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_TOKEN_PREFIXES)})")),
    Rule("key", re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{40,}+(?!_)=*+"), _looks_random),
    Rule("account", ACCOUNT),
    Rule("address", ADDRESS, _is_private_address),
    Rule(
        "host",
        re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_PRIVATE_HOSTS)})"),
        lambda host: host[0] not in _NOT_HOSTS,
    ),
)
_ONE_WORD = re.compile(r"(?:\d{1,3}:)?[\w.+~-]*+", re.ASCII)
_ANY_WORD_RULE = re.compile("|".join(rule.pattern.pattern for rule in _WORD_RULES), re.ASCII)

RULES = (
    *_WORD_RULES,
    # A block that lost its end, as in a cut log, is hidden to the end of the text.
    Rule(
        "key",
        re.compile(
            r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
            r"(?:[^-]++|-(?!----END ))*+(?:-----END [A-Z ]{0,40}-----)?"
        ),
    ),
    Rule("key", re.compile(r"(?m)^[\w+/=]++(?=\n-----END [A-Z ]{0,30}PRIVATE KEY)")),
    Rule(
        "secret",
        re.compile(
            r"(?i)(?:authorization|cookie)[\"']?: ?[\"']?(?:(?:bearer|basic|token) )?+"
            r"(?P<hide>[^\s\"'$][^\n\"']*+)"
        ),
    ),
    Rule("token", re.compile(r"\bBearer (?P<hide>[\w.~+/=-]{16,}+)")),
    Rule("secret", re.compile(r"://(?P<hide>[^\s/:@]*+:[^\s/$][^\s/]{0,255})@")),
    Rule("secret", re.compile(r"\bcurl [^\n]{0,200}?(?:-u|--user) [\"']?(?P<hide>[^\s\"'$]++)")),
    Rule("secret", re.compile(r"\blogin [^\n]{0,200}?-p [\"']?(?P<hide>[^\s\"'$]++)")),
    Rule("url", re.compile(r"https?://[^\s\"'<>]++"), lambda url: bool(_SIGNED.search(url[0]))),
    Rule("arn", re.compile(r"\barn:aws[a-z-]{0,12}:(?!iam::aws:)(?:[.:]*+[\w+=@/*-]++)++")),
    Rule(
        "address",
        re.compile(r"(?i)(?<![\w:])(?:f[cd][0-9a-f]{2}|fe80):[0-9a-f:]{2,40}+"),
        _is_private_address,
    ),
    # Where the system log, NCCL and torchrun print the host's name, whatever it is.
    Rule(
        "host",
        re.compile(r"\b[A-Z][a-z]{2} [ \d]\d [\d:]{8} (?P<hide>[\w.-]++) [\w./-]++(?:\[\d++\])?: "),
    ),
    Rule(
        "host",
        re.compile(r"(?<![\w.-])(?P<hide>[\w.-]++):\d++:\d++ \[\d++\] (?:NCCL|\S{1,80} NCCL)"),
    ),
    Rule("host", re.compile(r"(?m)^ {2}host {6}: (?P<hide>[\w.-]++)")),
    Rule("user", re.compile(r"/(?:home|Users)/(?!ec2-user\b|ubuntu\b)(?P<hide>\w[\w.-]*+)")),
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDINGS = (
    *("token", "secret", "password", "passwd", "passphrase"),
    *("credential", "credentials", "apikey"),
)
_SECRET_KEYS = {"api", "access", "secret", "private", "license", "signing", "encryption", "client"}
# A language model's vocabulary is made of tokens too.
_MODEL_TOKENS = {"bos", "eos", "pad", "unk", "sep", "cls", "mask", "per", "first", "next", "stop"}
_POINTERS = {"file", "path", "dir", "stdin", "name", "id", "arn", "ref"}
_NOT_SECRETS = {"none", "null", "true", "false", "0", "1"}

_NAME = re.compile(
    r"(?<![\w.-])(?:(?P<flag>--[\w-]++) ++(?![-=])"
    r"|(?P<name>[\w.-]++)\\?[\"']?[ \t]*+(?::-|:=|=(?!=)|:(?!:))[ \t]*+)"
)
_VALUE = re.compile(r"\\?\"((?:[^\"\\\n]|\\[^\"\n]|\\\"(?=\w))*+)|'([^'\n]*+)|([^\s\"']++)")
_REFERENCE = re.compile(r"\$[{(]|\$\w+$|\[redacted")
_CALL = re.compile(r"[A-Za-z_][\w.]*+[(\[]")
# Kubernetes writes a variable's name and value on two lines.
_NAME_THEN_VALUE = re.compile(r"\bname: [\"']?(?P<name>\w++)[\"']?\s++value: ")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name[-200:])]
    if not words or words[-1] in _POINTERS:
        return False
    last, previous = words[-1], words[-2] if len(words) > 1 else None
    if last == "key":
        return previous in _SECRET_KEYS or (previous is not None and name.isupper())
    if last in ("pass", "pwd", "pat"):
        return previous is not None and name.isupper()
    if last == "token" and previous in _MODEL_TOKENS:
        return False
    return last == "auth" or last.endswith(_SECRET_ENDINGS) or "password" in words


def is_secret_value(value: str) -> bool:
    """False for switches, and for `$VARIABLE`, which a reproducer needs in order to run."""
    plain = value.rstrip(",;)}").lower()
    return bool(plain) and plain not in _NOT_SECRETS and not _REFERENCE.match(value)


def assigned_secrets(text: str) -> Iterator[Span]:
    """The values in `NAME=value`, `"name": "value"` and `--name value`, for secret names."""
    for pattern in (_NAME, _NAME_THEN_VALUE):
        resume = 0
        for match in pattern.finditer(text):
            name = match["name"] or match["flag"]
            # `--secret` is this tool's own flag, and takes the name of a parameter.
            if match.end() < resume or name == "--secret" or not is_secret_name(name):
                continue
            if text.startswith(("${", '"${'), match.end()):
                continue  # its default, as in ${NAME:-value}, is looked at next
            if value := _VALUE.match(text, match.end()):
                start, resume = value.span(value.lastindex or 0)
                code = value[3] and not name.isupper() and _CALL.match(value[3])
                if not code and is_secret_value(text[start:resume]):
                    yield Span(start, resume, "secret")


def sensitive_spans(text: str) -> list[Span]:
    # A manifest is thousands of names and versions, and one look at each is enough.
    if _ONE_WORD.fullmatch(text) and not _ANY_WORD_RULE.search(text):
        return []
    spans = [span for rule in RULES for span in rule.spans(text)]
    return [*spans, *assigned_secrets(text)]

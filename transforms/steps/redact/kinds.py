"""What each kind of personal data looks like. A checksum or the words before it confirm a match."""

import ipaddress
import re
from collections.abc import Callable
from typing import NamedTuple


class Kind(NamedTuple):
    noun: str
    hint: str  # for RE2, which passes over most texts quickly; every match of `pattern` has one
    pattern: re.Pattern[str]
    confirms: Callable[[re.Match[str]], bool] = bool


_VERSION = re.compile(
    r"(?i)(\b(v|ver|version|release|build|firmware|update|patch)\W{0,3}|\w/|[=~>]=)$"
)
_NETWORK = re.compile(r"(?i)\b(ips?|ipv4|address(es)?|host|server|dns|gateway|ping|ssh|from)\b|//$")
_CALLING = re.compile(
    r"(?i)\b(t[eé]l\w*|phone|mobil\w*|cell|fax|desk|call|text|sms|whatsapp)\b\D*$|[电電][话話]|手机"
)
_DATE = re.compile(r"\d{4}([.-])\d\d?\1\d\d?|\d\d?([.-])\d\d?\2\d{4}|[12]\d{3} ?- ?[12]\d{3}")
_AMERICAN = re.compile(r"((00)?1[ .-])?(\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\4)\d{4}")
_NATIONAL = re.compile(r"(\(0?\d{2,4}\) ?|0[1-9]\d{0,3}[ .-])\d{2,8}([ .-]\d{2,4}){0,4}")


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - 30, 0) : found.start()]


def _is_card(found: re.Match[str]) -> bool:
    """Luhn's check."""
    digits = [int(each) for each in reversed(found[0]) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * n, 10)) for n in digits[1::2])) % 10 == 0


def _is_iban(found: re.Match[str]) -> bool:
    text = found[0].replace(" ", "")
    return len(text) >= 15 and int("".join(str(int(x, 36)) for x in text[4:] + text[:4])) % 97 == 1


def _is_ip(found: re.Match[str]) -> bool:
    """Four small numbers are more often a version, so those need a word such as `server`."""
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or found[0].startswith("255."):
        return False
    if address.version == 6:
        return len(re.findall(r"\w+", found[0])) > 2 and bool(re.search(r"\w{4}", found[0]))
    large = max(address.packed) >= 100 and not found[0].endswith(".0")
    return not _VERSION.search(_before(found)) and bool(large or _NETWORK.search(_before(found)))


def _is_phone(found: re.Match[str]) -> bool:
    number, digits = found["number"], sum(map(str.isdigit, found["number"]))
    if not 7 <= digits <= 15 or _DATE.match(number) or re.fullmatch(r"\+?\d+\.\d+", number):
        return False
    if number.startswith("+"):
        return digits >= 10 or (digits >= 8 and not number[1:].isdigit())
    usual = _AMERICAN.fullmatch(number) or (9 <= digits <= 12 and _NATIONAL.fullmatch(number))
    return bool(usual or _CALLING.search(_before(found)))


def _ascii(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


_KEYS = (
    r"(?:AKIA|ASIA)[A-Z\d]{16}|gh[pousr]_[A-Za-z\d]{36,255}|github_pat_\w{40,255}|hf_[A-Za-z]{34}"
    r"|sk-(?:proj-|ant-)[\w-]{32,255}|sk-[A-Za-z\d]{32,255}|[rs]k_live_\w{20,255}|AIza[\w-]{35}"
    r"|xox[abprs]-[\w-]{20,255}|eyJ[\w-]{10,999}\.eyJ[\w-]{10,}\.[\w-]{10,}"
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
# In the order in which they are replaced.
KINDS = {
    "secret": Kind(
        "secret keys",
        r"AKIA|ASIA|gh[pousr]_|github_pat_|hf_|sk-\w{3}|k_live_|AIza|xox[abprs]-|eyJ|PRIVATE KEY",
        _ascii(
            rf"\b(?:{_KEYS})|{_PRIVATE_KEY}(?:[\w\s+/=:,\\]|-(?!-))*+(?:-----END [A-Z ]*-----)?"
        ),
    ),
    "email": Kind(
        "e-mail addresses",
        r"\w@\w",
        _ascii(
            r"(?<![\w.+%-])[\w.+%-]{1,64}@(?:[A-Za-z\d-]{1,63}\.){1,8}"
            r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}\b"
        ),
    ),
    "iban": Kind(
        "IBANs",
        r"[A-Za-z]{2}\d\d ?\w{4} ?\w{4}",
        _ascii(r"\b[A-Za-z]{2}\d\d(?:[A-Za-z\d]{11,30}|(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3})?)\b"),
        _is_iban,
    ),
    "card": Kind(
        "card numbers",
        r"\d{4}[ -]?\d{4}[ -]?\d{4}|\d{4}[ -]\d{6}",
        _ascii(
            r"(?<![\w/+-])(?<!\d[.,])(?=[2-6]|1800|060)"
            r"(?:\d{12,19}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?![\w-]|[.,]\d)"
        ),
        _is_card,
    ),
    "ip": Kind(
        "IP addresses",
        r"\d\.\d+\.\d+\.\d|[[:xdigit:]]:[[:xdigit:]]*:[[:xdigit:]]*:",
        _ascii(
            r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"
            r"|(?<![\w:])[\da-fA-F]{1,4}(?::[\da-fA-F]{0,4}){2,6}:[\da-fA-F]{1,4}(?!\w)"
        ),
        _is_ip,
    ),
    "phone": Kind(
        "phone numbers",
        r"\d(?:[ ().-]{0,2}\d){6}",
        _ascii(
            r"(?<![\w$€£.,/=+*-])(?P<number>[+(]?\d(?:(?:[.-]|\)?[ -]?\(?)\d){6,16}+)(?:x\d{1,5})?"
            r"(?![\w%]|[.,/]\d)"
        ),
        _is_phone,
    ),
}

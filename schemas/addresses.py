"""Web addresses without their credentials, as they are stored and shown."""

import re

import xxhash

_ADDRESS = re.compile(r"(https?://)(?:[^/?#]*@)?([^?#]*)(?:\?([^#]*))?(#.*)?", re.DOTALL)
_IN_TEXT = re.compile(r"""https?://[^\s'"<>]*[^\s'"<>.,:;)]""")
# What S3, Cloud Storage and CloudFront add when they sign an address; and Azure, beside `sig`.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|(access_)?token"
)
_AZURE_SIGNING = re.compile(r"s(ig|v|s|rt|p|e|t|pr|r|ip|i|dd|k\w+)")


def is_address(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def public(path: str) -> str:
    """An address with no user, password or query. Any other path is returned as it is.

    A short hash of the query follows `#`, to tell addresses apart. It leaves out the usual
    parameters of a signature, so an address that is signed again keeps its name.
    """
    if not (found := _ADDRESS.fullmatch(path)):
        return path
    scheme, rest, query, mark = found.groups("")
    pairs = [(pair.partition("=")[0].lower(), pair) for pair in query.split("&") if pair]
    azure = "sig" in dict(pairs)
    kept = sorted(
        pair
        for name, pair in pairs
        if not (_SIGNING.fullmatch(name) or (azure and _AZURE_SIGNING.fullmatch(name)))
    )
    if kept:
        mark = f"#{xxhash.xxh32_hexdigest('&'.join(kept).encode())}"
    return scheme + rest + mark


def redacted(text: str) -> str:
    """A message in which each address is `public`."""
    return _IN_TEXT.sub(lambda found: public(found[0]), text)


def unmarked(path: str) -> str:
    """A public address without its query's hash, so that it ends in its suffix."""
    return re.sub(r"#[0-9a-f]{8}$", "", path) if is_address(path) else path

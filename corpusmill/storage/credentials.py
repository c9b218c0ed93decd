"""The whole web addresses that this process was given, by their public names.

Only the public names are stored or printed. The addresses reach workers within the job's graph.
"""

from collections.abc import Mapping

from corpusmill.schemas.addresses import public

_addresses: dict[str, str] = {}


def hide(path: str) -> str:
    """The public name, by which the address can be opened from now on."""
    if (name := public(path)) != path:
        _addresses[name] = path
    return name


def reveal(name: str) -> str:
    return _addresses.get(name, name)


def known() -> dict[str, str]:
    return dict(_addresses)


def learn(addresses: Mapping[str, str]) -> None:
    _addresses.update(addresses)

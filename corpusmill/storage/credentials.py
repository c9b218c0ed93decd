"""The whole web addresses that this process was given, and the commits of its Hub data sets.

Only an address's public name is stored or printed. These reach workers within the job's graph.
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


def commit_of(path: str) -> str | None:
    """For a file on the Hub: the commit that this process reads."""
    roots = (x for x in _addresses if path.startswith(f"{x}/")) if path.startswith("hf://") else ()
    return next((_addresses[root] for root in roots), None)


def known() -> dict[str, str]:
    return dict(_addresses)


def learn(addresses: Mapping[str, str]) -> None:
    _addresses.update(addresses)

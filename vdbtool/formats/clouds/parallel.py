"""Decoding on several threads while the caller's thread reads."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from vdbtool.threads import map_in_threads, thread_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_ahead(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    with map_in_threads(function, items, thread_count(), waiting=2) as results:
        yield from results

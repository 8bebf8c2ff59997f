"""Compiling inner loops with numba."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Loop = TypeVar("Loop", bound=Callable[..., object])


def compiled(loop: Loop) -> Loop:
    """Compile on first use and keep the result on disk. Sums may be reordered, so that they vectorise."""
    return _compiled(loop, {"reassoc", "contract"})


def compiled_as_written(loop: Loop) -> Loop:
    """The same, but each operation is rounded by itself and in its order, however many rows there are."""
    return _compiled(loop, False)


def _compiled(loop: Loop, fastmath: set[str] | bool) -> Loop:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(Loop, njit(cache=True, **options)(loop))
    except RuntimeError:  # Neither the install folder nor the user's cache can be written to.
        return cast(Loop, njit(**options)(loop))

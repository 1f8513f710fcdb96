"""Array types, and the decorator that compiles a function of arrays."""

from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., object])


def kernel(function: _Function) -> _Function:
    """Compile with numba and cache on disk.

    Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning. The cache watches only the
    file that defines a kernel: after changing one that others call, delete the callers' `__pycache__`.
    """
    return numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")(function)

"""Array utilities with no statistical logic.

A likelihood is written once, against a namespace `xp` of a few functions. `numeric` runs it on
NumPy arrays, and on `Jet`s for its derivatives; `symbolic` builds its PyTensor graph.
"""

from types import ModuleType
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Tensor = Any  # a number, an array, a Jet or a PyTensor variable
type Namespace = ModuleType  # `numeric` or `symbolic`

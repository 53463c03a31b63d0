"""Fingerprints, which tell one text, data set or state from another."""

from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray


def digest(*parts: bytes | str | NDArray[Any]) -> str:
    """The SHA-256 of the parts laid end to end, in hexadecimal. Arrays count in row order."""
    hashed = sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(part.encode() if isinstance(part, str) else part)
    return hashed.hexdigest()

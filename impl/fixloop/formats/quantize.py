"""`fixloop.quantize`: the cast, on whole arrays."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fixloop.compiler.jit import entry
from fixloop.compiler.record import Floats, Records
from fixloop.errors import InputError
from fixloop.formats.arrays import as_floats, require_finite
from fixloop.formats.casting import Tensor, tensor_fields
from fixloop.formats.elementwise import cast_cyclic
from fixloop.formats.fixed import Format, parse_format


def quantize(values: ArrayLike, format: str | Format) -> Floats:
    """Cast `values` to a format, bit for bit as AMD's `ap_fixed` does. Returns float64.

    Raises InputError for NaN or infinity, and where a result does not fit binary64.
    """
    target = parse_format(format)
    floats = as_floats("values", values)
    if not target.is_float:
        require_finite("values", floats)
    result, overflows = cast_array(floats, target)
    if overflows and target.width > 53 and not _fits_binary64(floats, target, result):
        raise InputError(f"a value overflows {target}, and the result does not fit binary64")
    return result


def cast_number(value: float, target: Format) -> tuple[float, bool]:
    """Q(value), and whether it overflowed."""
    result, overflows = cast_array(as_floats("value", value), target)
    return float(result), bool(overflows)


def cast_array(floats: Floats, target: Format) -> tuple[Floats, int]:
    """Q(floats), and how many overflowed."""
    tensors = np.array([tensor_fields(target, size=floats.size)], Tensor.dtype())
    result = np.empty(floats.shape)
    _cast(result.reshape(-1), floats.reshape(-1), tensors)
    return result, int(tensors["overflows"][0])


@entry
def _cast(result: Floats, values: Floats, tensors: Records) -> None:
    cast_cyclic(result, values, 0, tensors[0])


def _fits_binary64(floats: Floats, target: Format, result: Floats) -> bool:
    """Past 53 bits, most rails do not fit, and nor do most unsigned wraps of a negative code."""
    if target.overflow == "AP_WRAP":
        signed = cast_array(floats, replace(target, signed=True))[0]
        unwrapped = np.where(result > signed, result - 2.0**target.integer, result)
        return target.signed or bool((unwrapped == signed).all())
    overflowed = result != cast_array(floats, replace(target, overflow="AP_SAT_ZERO"))[0]
    rails = {int(code) for code in np.unique(result[overflowed]) / target.lsb}
    return rails <= set(target.codes)

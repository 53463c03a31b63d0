"""C++ identifiers for the names that a program uses."""

import re

# Keywords, lower-case macros, and all that a step's statements name besides their tensors.
_RESERVED = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
errno linux unix i386 math_errhandling stderr stdin stdout st_atime st_ctime st_mtime
absolute ap_fixed ap_ufixed argument cast checked choose clamped_floor divide exact exact_product
exact_sum flag is_at_most is_equal is_less leading_one nonzero over random_bits real scaled shifted
single singular_value square_root std times
commit compute i j k memory start state step sum valid vectors x y
BATCH EXPORT INPUTS LAYERS OUTPUTS SUM_BITS EOF INFINITY NAN NULL
"""


class Names:
    """Those of one scope. A name that is taken gets a number."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(_RESERVED.split(), 1)

    def new(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
        name = stem = stem if stem[:1].isalpha() else f"value_{stem}"
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_v{self._counts[stem]}"
        self._counts[name] = 1
        return name


def comment(text: str) -> str:
    """One line of ASCII that cannot run on into the next."""
    return "// " + re.sub(r"[^\w .,:/()=+-]", "_", text, flags=re.ASCII)

"""The C++ type of each node: its role's typedef, or else its format spelt out."""

from dataclasses import replace

from fixloop.firmware.cpp.names import Names
from fixloop.firmware.hardware.design import Design
from fixloop.formats.fixed import FLOAT, Format
from fixloop.formats.roles import NETWORK_ROLES, is_format

_TIES_TO_ODD = "AP_RND_CONV_ODD"
_GLOBAL = {f"{role}_t" for role in NETWORK_ROLES}


def spelt(format: Format) -> str:
    if format.is_float:
        return "double" if format == FLOAT else "float"
    if format.rounding == _TIES_TO_ODD:
        return f"TiesToOdd<{replace(format, rounding='AP_RND_CONV')}>"
    return str(format).replace(",AP_TRN,AP_WRAP", "")


class Typedefs:
    def __init__(self, design: Design) -> None:
        self._design, self._program = design, design.program
        self.by_scope: dict[str, list[str]] = {}
        """The lines of each scope, which is "", "Network::" or "Layer<L>::"."""
        self._names: dict[str, Names] = {}
        self._declared: dict[tuple[str, str], str] = {}
        used = {it.options["word"] for it in design.program.nodes if "word" in it.options}
        for word in sorted(used):
            role, _, rounding = self._program.words[word]
            if not (is_format(role) or rounding or design.formats[word].is_float):
                self._declare(word)

    def of_node(self, at: int) -> str:
        word, format = self._program.nodes[at].options.get("word"), self._design.types[at]
        name = None if word is None else self._declared.get(self._key(word))
        if word is None or name is None:
            return spelt(format)
        rounding = self._program.words[word].rounding
        if rounding == _TIES_TO_ODD:
            return f"TiesToOdd<Rounded<{name}, AP_RND_CONV>>"
        return f"Rounded<{name}, {rounding}>" if rounding else name

    def _key(self, word: int) -> tuple[str, str]:
        """Its scope and its role."""
        role, layer, _ = self._program.words[word]
        if role in NETWORK_ROLES or any(
            it.network and it.name == role for it in self._program.roles.own
        ):
            return "" if _typedef(role) in _GLOBAL else "Network::", role
        return f"Layer<{layer}>::", role

    def _declare(self, word: int) -> None:
        scope, role = key = self._key(word)
        if key not in self._declared:
            name = self._names.setdefault(scope, Names()).new(_typedef(role))
            line = f"using {name} = {spelt(self._design.formats[word])};"
            self.by_scope.setdefault(scope, []).append(line)
            self._declared[key] = scope + name


def _typedef(role: str) -> str:
    return role.removesuffix("_t") + "_t"

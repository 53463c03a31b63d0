"""A program with its formats and data: building one, cutting it down, and checking a subject."""

from dataclasses import dataclass, field, replace

import numpy as np

from fixloop_conformance.capabilities.programs import Oracle

_STRUCTURE = ("op", "operands", "shape")


def node(op, *operands, shape=(1, 1), **options):
    return {"op": op, "operands": list(operands), "shape": list(shape), **options}


def naming(named, *nodes):
    tensors = [{"name": f"node{at}", "layer": None, "node": at} for at in named]
    return {"nodes": list(nodes), "tensors": tensors}


def naming_last(*nodes):
    return naming([len(nodes) - 1], *nodes)


@dataclass(repr=False)
class Case:
    """The keywords of a subject's `run_program`. Matrices are lists of rows.

    It prints as a call to paste, given this module's names.
    """

    program: dict
    formats: list
    state: dict = field(default_factory=dict)
    inputs: dict = field(default_factory=dict)
    steps: int = 1
    seed: int = 0

    def __repr__(self) -> str:
        named = [tensor["node"] for tensor in self.program["tensors"]]
        nodes, usual = ", ".join(map(_node_text, self.program["nodes"])), vars(Case({}, []))
        given = (f"{k}={v!r}" for k, v in list(vars(self).items())[1:] if v != usual[k])
        return f"Case(naming({named}, {nodes}), {', '.join(given)})"

    def keeping(self, roots: list[int]) -> "Case":
        """Only these nodes, and the nodes, formats and data that they need."""
        nodes, needed = self.program["nodes"], set()
        while roots := sorted(set(roots) - needed):
            needed.update(roots)
            roots = [
                it for at in roots for it in (*nodes[at]["operands"], nodes[at].get("next", at))
            ]
        number = {old: new for new, old in enumerate(sorted(needed))}
        words = sorted({nodes[at]["word"] for at in needed if "word" in nodes[at]})
        kept = [_renumbered(nodes[at], number, words) for at in number]
        named = [number[it["node"]] for it in self.program["tensors"] if it["node"] in number]
        return replace(
            self,
            program=naming(named, *kept),
            formats=[self.formats[it] for it in words],
            state={number[at]: rows for at, rows in self.state.items() if at in number},
            inputs={it["name"]: self.inputs[it["name"]] for it in kept if it["op"] == "input"},
        )


def _renumbered(old: dict, number: dict[int, int], words: list[int]) -> dict:
    new = old | {"operands": [number[at] for at in old["operands"]]}
    new |= {"next": number[old["next"]]} if "next" in old else {}
    return new | ({"word": words.index(old["word"])} if "word" in old else {})


def _node_text(it: dict) -> str:
    shape = [] if it["shape"] == [1, 1] else [f"shape={tuple(it['shape'])}"]
    options = (f"{key}={value!r}" for key, value in it.items() if key not in _STRUCTURE)
    return f"node({', '.join([repr(it['op']), *map(str, it['operands']), *shape, *options])})"


def check_program(subject, case: Case) -> list[dict]:
    """Every back end of the subject against the oracle. Returns the oracle's steps."""
    __tracebackhide__ = True
    (expected,) = Oracle().run_program(**vars(case)).values()
    for back_end, found in subject.run_program(**vars(case)).items():
        steps = len(found), len(expected)
        assert steps[0] == steps[1], "{} takes {} steps, not {}".format(back_end, *steps)
        for step, pair in enumerate(zip(expected, found, strict=True)):
            for part in ("tensors", "overflows", "state"):
                wanted, got = (it[part] for it in pair)
                for at in wanted:
                    assert np.array_equal(wanted[at], got[at], equal_nan=True), (
                        f"{back_end}, step {step}: {part} of node {at}, "
                        f"{_node_text(case.program['nodes'][at])}\n"
                        f"  oracle {wanted[at]}\n  subject {got[at]}"
                    )
    return expected

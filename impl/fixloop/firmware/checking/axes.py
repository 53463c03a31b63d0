"""Which rows and columns of a program run over the same things, such as samples or hidden units."""

from collections.abc import Iterator

from fixloop.program.program import Program

Side = tuple[int, int]  # a node, and 0 for its rows or 1 for its columns


def axes_of(program: Program) -> dict[Side, Side]:
    """For each side, the first one that runs over the same things."""
    groups = {(at, side): [(at, side)] for at in range(len(program.nodes)) for side in (0, 1)}
    for at in range(len(program.nodes)):
        for one, other in _alike(program, at):
            sizes = {program.nodes[node].shape[side] for node, side in (one, other)}
            if len(sizes) == 1 and sizes != {1} and groups[one] is not groups[other]:
                small, large = sorted((groups[one], groups[other]), key=len)
                large += small
                groups |= dict.fromkeys(small, large)
    return {side: group[0] for side, group in groups.items()}


def _alike(program: Program, at: int) -> Iterator[tuple[Side, Side]]:
    op, operands, _, options = program.nodes[at]
    if op == "mac":
        left, right, *_ = operands
        yield from [((at, 0), (left, 0)), ((at, 1), (right, 1)), ((left, 1), (right, 0))]
    same = {"mac": operands[2:], "lookup": operands[1:], "state": [options.get("next", at)]}
    for source in same.get(op, operands):
        for side in (0,) if op == "take" else (0, 1):
            yield (at, side), (source, 1 - side if op == "transpose" else side)

"""The mutants that Cosmic Ray can make of a module."""

import ast
from collections.abc import Iterator
from pathlib import Path

from cosmic_ray.commands import init
from cosmic_ray.work_db import use_db
from cosmic_ray.work_item import MutationSpec


def mutants_of(module: Path) -> list[MutationSpec]:
    """All but those of a `|` between types, whose fate says nothing about the tests."""
    with use_db(":memory:") as database:
        init([module], database, {})
        found = [item.mutations[0] for item in database.work_items]
    gaps = list(_union_bars(ast.parse(module.read_text("utf-8"))))
    kept = [it for it in found if not any(start <= it.start_pos < end for start, end in gaps)]
    return sorted(kept, key=lambda it: (it.operator_name, it.occurrence))


def _union_bars(module: ast.Module) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """For each `|` in an annotation, the places between which it lies."""
    annotations = (
        getattr(node, field, None)
        for node in ast.walk(module)
        for field in ("annotation", "returns")
    )
    for annotation in filter(None, annotations):
        for node in ast.walk(annotation):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
                left, right = node.left, node.right
                yield (left.end_lineno, left.end_col_offset), (right.lineno, right.col_offset)

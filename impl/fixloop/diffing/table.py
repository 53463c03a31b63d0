"""The table that a comparison follows, from the program's own table of tensors."""

from collections.abc import Iterator

from fixloop.engine.loop import Loop
from fixloop_compare.table import Entry, StepTable


def table_of(loop: Loop) -> StepTable:
    """Each entry holds the loop's own format, and the clause or the user's line that defines it."""
    return (*_tensors(loop), *_input_gradient(loop))


def _tensors(loop: Loop) -> Iterator[Entry]:
    program, fields = loop.program, ["alpha_least", "alpha_greatest", "alpha"]
    scales = {f"{program.nodes[it].options['name']}_scale" for it in program.marks["theta"]}
    for tensor in program.tensors:
        format = loop.format_of(tensor.node)
        yield Entry(tensor.name, tensor.layer, format, tensor.origin)
        if tensor.name in scales:  # the hand-written oracle shows these only in its log
            yield from (Entry(field, None, format, tensor.origin) for field in fields)
            fields = []


def _input_gradient(loop: Loop) -> Iterator[Entry]:
    if loop.has_input_gradient:
        program = loop.input_gradient_program
        format = program.format_of(program.marks["output"][0], loop.formats_for(program))
        yield Entry("input_gradient", None, format, "BACKPASS-3")

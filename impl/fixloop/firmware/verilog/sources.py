"""The text of learner.v and of its bench."""

from itertools import groupby

from fixloop.firmware.hardware.design import Design
from fixloop.firmware.job import Job
from fixloop.firmware.trace import trace_table
from fixloop.firmware.verilog.circuit import Circuit
from fixloop.firmware.verilog.limits import check_all_fixed, check_size
from fixloop.firmware.verilog.signals import Signal
from fixloop.firmware.verilog.templates import TEMPLATES


def verilog_sources(design: Design, job: Job, export: str = "") -> dict[str, str]:
    """File names and their text. `export` is the digest that the bench prints in its trace."""
    check_all_fixed(design, job)
    design = design.without_monitors()
    check_size(design.program)
    formats = {place: entry.format for place, entry in trace_table(job.loop).items()}
    circuit = Circuit(design, formats, job.cast().theta)
    return rendered(circuit, job.name, export, job.scaling, job.classes)


def rendered(
    circuit: Circuit,
    name: str,
    export: str = "",
    scaling: dict[str, list[float]] | None = None,
    classes: tuple[str | float, ...] = (),
) -> dict[str, str]:
    weights = [it for state in circuit.theta for it in state.registers]
    lows, highs = zip(*(it.format.codes for it in circuit.theta), strict=True)
    sections = groupby(circuit.wires, lambda wire: wire.section)
    details = vars(circuit) | {
        "name": name,
        "export": export,
        "scaling": scaling,
        "classes": classes,
        "weights": weights,
        "sections": [(section, list(wires)) for section, wires in sections],
        "taken": Signal(0, circuit.batch),
        "address": Signal(0, len(weights) - 1),
        "weight": Signal(min(lows), max(highs)),
    }
    files = "learner.v", "bench.v"
    return {it: TEMPLATES.get_template(f"{it}.jinja").render(details) for it in files}

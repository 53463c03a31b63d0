"""The table of datapaths. A new one is a module of formulas and one line here."""

from typing import Any

from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.datapaths import default, eclair, enabol, lms
from fixloop_oracle.datapaths.parts import Datapath


def datapaths() -> dict[str, Datapath]:
    """Built on each call, so that it sees a function that was replaced."""
    return {
        "default": default.declare(),
        "enabol": enabol.declare(),
        "eclair": eclair.declare(),
        "lms": lms.declare(),
    }


def resolve(given: dict[str, Any]) -> dict[str, Any]:
    """The datapath's name and options, with every default filled in."""
    name = given.get("name")
    if name not in datapaths():
        raise Refusal(f"the oracle has no datapath {name!r}")
    defaults = {"name": name, **datapaths()[name].options}
    if strays := set(given) - set(defaults):
        raise Refusal(f"{name} has no option {min(strays)!r}")
    return defaults | given

"""An all-fixed learner as synthesisable Verilog, with its bench."""

from fixloop.firmware.verilog.sources import verilog_sources

__all__ = ["verilog_sources"]

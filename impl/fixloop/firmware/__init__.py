"""The way to firmware and back: export a C++ test bench, and verify the trace of any other."""

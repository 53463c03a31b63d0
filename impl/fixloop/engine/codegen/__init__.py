"""From a program to machine code: lowering, routes and proofs, loops, and LLVM."""

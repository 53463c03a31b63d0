"""LLVM's set-up, and the cache of compiled functions in memory and on disk.

FIXLOOP_CACHE_DIR moves the cache. FIXLOOP_CPU names a processor to make code for in place of this
one, such as `haswell` for AVX2 alone.
"""

import ctypes
import functools
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from filelock import FileLock

from fixloop.cache import cache_folder

_CHECKSUM_BYTES = 32
_PATIENCE_SECONDS = 10
_lock = threading.Lock()  # LLVM's objects are not for two threads at once
_loaded: dict[str, int] = {}


@functools.cache
def _processor() -> tuple[str, str]:
    if name := os.environ.get("FIXLOOP_CPU"):
        return name, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def has_mask_registers() -> bool:
    return "+avx512f" in _processor()[1]


def most_lanes() -> int:
    """Binary64 numbers in a vector."""
    return 8 if has_mask_registers() else 4


def has_avx2() -> bool:
    return "+avx2" in _processor()[1] or _processor()[0] == "haswell"


def vector_registers() -> int:
    return 4 * most_lanes()


@functools.cache
def can_round_down() -> bool:
    """Generated code sets the rounding mode through x86's control register."""
    return bool(llvm.get_process_triple().startswith("x86_64"))


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    cpu, features = _processor()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=2, jit=True)


@functools.cache
def _llvm() -> tuple[Any, Any]:
    """The machine to compile for, and the engine that holds all loaded code."""
    return _target_machine(), llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


@functools.cache
def _folder() -> Path:
    """Each state of the code generator has its own, for each processor."""
    package = Path(__file__).parents[2]
    sources = sorted([*Path(__file__).parent.glob("*.py"), *(package / "program").glob("*.py")])
    parts = [
        *(path.read_bytes() for path in sources),
        repr((llvmlite.__version__, _processor())).encode(),
    ]
    return cache_folder() / hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def function_name(key: str) -> str:
    return "f" + hashlib.sha256(key.encode()).hexdigest()[:32]


def find(name: str) -> int | None:
    """The address of a function that was compiled before, by any process."""
    if name not in _loaded:
        with suppress(OSError):
            stored = (_folder() / name).read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(code).digest() == checksum:
                with _lock:
                    _load(name, code)
    return _loaded.get(name)


def address_of(name: str) -> int:
    return _loaded[name]


def is_loaded(name: str) -> bool:
    return name in _loaded


def build(name: str, text: Callable[[], str], thorough: bool = False) -> int:
    """The address of the function `name`, which the module `text()` defines."""
    if (address := find(name)) is not None:
        return address
    with _turn_to_compile(name):
        find(name)
        with _lock:
            if name not in _loaded:
                code = _compiled(text(), thorough)
                _load(name, code)
                _save(name, code)
    return _loaded[name]


@contextmanager
def _turn_to_compile(name: str) -> Iterator[None]:
    """Wait for any other process that is compiling this function, unless it takes too long."""
    with ExitStack() as turn:
        with suppress(OSError):  # which includes the timeout
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(_folder() / f"{name}.lock", _PATIENCE_SECONDS)
            turn.enter_context(lock.acquire(poll_interval=0.01))
        yield


def build_text(text: str) -> str:
    """The name under which `@function` of this module can be called."""
    name = function_name(text)
    build(name, lambda: text.replace("@function", f"@{name}"))
    return name


def _compiled(text: str, thorough: bool = False) -> bytes:
    """The text is already vectorised, so a few tidying passes are all that it needs."""
    machine, module = _llvm()[0], llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, tuning)
    if thorough:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    code: bytes = machine.emit_object(module)
    return code


def _load(name: str, code: bytes) -> None:
    if name not in _loaded:
        engine = _llvm()[1]
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _loaded[name] = engine.get_function_address(name)


def _save(name: str, code: bytes) -> None:
    with suppress(OSError):  # without a writable cache, each process compiles for itself
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=_folder(), delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        Path(file.name).replace(_folder() / name)


@functools.cache
def _function(name: str, pointers: int) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * pointers)(_loaded[name])


def call(name: str, *pointers: int) -> int:
    """Of a loaded function that returns a whole number. It releases the GIL."""
    return _function(name, len(pointers))(*pointers)

"""The implementation under test: finding it, and calling what it offers."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest

from fixloop_conformance.harness.clauses import GROUPS
from fixloop_conformance.harness.coverage import Declined

_ADAPTERS = {
    "Builtin": "fixloop_conformance.capabilities.builtin",
    "Oracle": "fixloop_conformance.capabilities",
}
_TRAINING = ("train", "train_in_chunks")
_RUN_KEYS = ("theta", "log", "stopped", "overflows", "lost_updates")


class Subject:
    """Calls an implementation's capabilities. One that it lacks skips the test."""

    def __init__(
        self,
        name: str,
        implementation: object,
        around_calls: Callable[[], AbstractContextManager] = nullcontext,
    ):
        self._name = name
        self._implementation = implementation
        self._around_calls = around_calls

    def __repr__(self) -> str:
        return self._name

    def groups(self) -> set[str]:
        """The groups of clauses for which it has some capability."""
        offers = partial(hasattr, self._implementation)
        return {group for group in GROUPS if any(map(offers, capability_names(group)))}

    def __getattr__(self, capability: str) -> Callable:
        __tracebackhide__ = True
        if capability.startswith("_"):
            raise AttributeError(capability)
        method = getattr(self._implementation, capability, None)
        if method is None:
            # The built-in subject owes every capability, so a misspelt one cannot pass as a skip.
            stop = pytest.fail if self._name == "builtin" else pytest.skip
            stop(f"the subject has no {capability}()")
        return partial(self._call, capability, method)

    def _call(self, capability: str, method: Callable, /, *arguments, **keywords):
        __tracebackhide__ = True
        # A subject that works in place must not change what the oracle is given.
        arguments, keywords = map(_copied, arguments), {k: _copied(v) for k, v in keywords.items()}
        try:
            with self._around_calls():
                result = method(*arguments, **keywords)
        except NotImplementedError as refusal:
            if self._name == "builtin":
                raise
            raise Declined(str(refusal) or f"a call of {capability}()") from None
        return _as_mapping(capability, result) if capability in _TRAINING else result


def _as_mapping(capability: str, result: object) -> Mapping:
    __tracebackhide__ = True
    if hasattr(result, "theta"):
        return {key: getattr(result, key) for key in _RUN_KEYS if hasattr(result, key)}
    wanted = f"{capability}() must return a fixloop.Run or a mapping with the key 'theta'"
    if not isinstance(result, Mapping):
        raise AssertionError(f"{wanted}, not {type(result).__name__}")
    if "theta" not in result:
        keys = f"only {', '.join(map(repr, result))}" if result else "no keys"
        raise AssertionError(f"{wanted}; this one has {keys}")
    return result


def _copied(value):
    return deepcopy(value) if isinstance(value, np.ndarray | list | dict) else value


class Shipped:
    """The methods of the classes called `kind` in every module of `capabilities`, as one object."""

    def __init__(self, kind: str):
        self._kind = kind

    def __getattr__(self, capability: str) -> Callable:
        if not capability.startswith("_"):
            for adapter in (getattr(module, self._kind) for module in adapters(self._kind)):
                if hasattr(adapter, capability):
                    setattr(self, capability, getattr(adapter(), capability))
                    return getattr(self, capability)
        raise AttributeError(capability)


def adapters(kind: str) -> Iterator[ModuleType]:
    """The modules that hold a class called `kind`."""
    package = import_module(_ADAPTERS[kind])
    for found in pkgutil.iter_modules(package.__path__):
        if not found.ispkg:
            yield import_module(f"{package.__name__}.{found.name}")


def builtin() -> Shipped:
    return Shipped("Builtin")


def oracle() -> Shipped:
    return Shipped("Oracle")


def capability_names(group: str) -> list[str]:
    modules = (module for module in adapters("Builtin") if group == module.GROUP)
    names = (name for module in modules for name in vars(module.Builtin))
    return [name for name in names if not name.startswith("_")]


def load_subject(name: str) -> Subject:
    """The subject for `builtin`, `oracle` or `package.module:factory`."""
    if name in ("builtin", "oracle"):
        return Subject(name, Shipped(name.capitalize()))
    if not all(name.partition(":")):
        raise pytest.UsageError(
            f"--impl {name}: expected builtin, oracle or package.module:factory"
        )
    try:
        implementation = pkgutil.resolve_name(name)()
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        if ".py:" in name and isinstance(error, ImportError | AttributeError | ValueError):
            module = name.replace(".py:", ":").removeprefix("./").replace("/", ".")
            cause = f"names a file, but a module is needed; drop .py, as in {module}"
        raise pytest.UsageError(f"--impl {name}: {cause}") from None
    subject = Subject(name, implementation)
    if not subject.groups():
        core = ", ".join(capability_names("core"))
        raise pytest.UsageError(f"--impl {name}: the factory's result has none of {core}")
    return subject

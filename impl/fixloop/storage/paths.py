"""Paths in stored settings. Results are passed on, so they do not tell a machine's layout."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

Settings = dict[str, Any]

_PATH_KEYS = ("file", "targets_file", "model")


def without_folders(settings: Settings) -> Settings:
    """With each absolute path cut to the file's name."""
    return _with_paths(settings, lambda path: Path(path).name if Path(path).is_absolute() else path)


def without_shared_folders(settings: Settings) -> Settings:
    """The same, but namesakes keep as many of their folders as it takes to tell them apart."""
    paths = {Path(it) for it in _paths_in(settings) if Path(it).is_absolute()}
    depth = next(n for n in count(1) if len({it.parts[-n:] for it in paths}) == len(paths))
    return _with_paths(
        settings, lambda it: "/".join(Path(it).parts[1:][-depth:]) if Path(it) in paths else it
    )


def without_folders_in(message: str, settings: Settings) -> str:
    """`message`, with each path that `settings` hold cut to the file's name."""
    for path in sorted(_paths_in(settings), key=len, reverse=True):
        message = message.replace(path, Path(path).name)
    return message


def _paths_in(settings: Settings) -> list[str]:
    paths: list[str] = []

    def collect(path: str) -> str:
        paths.append(path)
        return path

    _with_paths(settings, collect)
    return paths


def relative_to_folder(settings: Settings, folder: Path) -> Settings:
    """With each absolute path as the way from `folder`, or as a name if the file is far away."""
    return _with_paths(settings, lambda path: _way_to(path, folder))


def found_from_folder(settings: Settings, folder: Path) -> Settings:
    """Undo `relative_to_folder`, from where the folder is now."""

    def found(path: str) -> str:
        is_a_way = path.startswith(("./", "../"))
        return os.path.normpath(folder.resolve() / path) if is_a_way else path

    return _with_paths(settings, found)


def _way_to(path: str, folder: Path) -> str:
    if not Path(path).is_absolute():
        return path
    file, folder = Path(path).parent.resolve() / Path(path).name, folder.resolve()
    shared = next((it for it in (folder, *folder.parents) if file.is_relative_to(it)), None)
    # A way through the root, or through the folder of all homes, would spell out the whole path.
    if shared is None or shared == shared.parent or shared in Path.home().parents:
        return file.name
    way = Path(os.path.relpath(file, folder)).as_posix()
    return way if way.startswith("../") else f"./{way}"


def _with_paths(settings: Settings, change: Callable[[str], str]) -> Settings:
    def changed(key: str, value: Any) -> Any:
        if "datapath" in key.split(".")[-2:]:
            return _with_datapath_file(value, change)
        if isinstance(value, dict):
            return _with_paths(value, change)
        is_path = key.rpartition(".")[2] in _PATH_KEYS
        if isinstance(value, list) and (is_path or key == "data"):  # the values of an axis
            return [changed(key, it) for it in value]
        return change(value) if is_path and isinstance(value, str) else value

    return {key: changed(key, value) for key, value in settings.items()}


def _with_datapath_file(spec: Any, change: Callable[[str], str]) -> Any:
    """`spec` is a datapath, or the values of an axis over one."""
    if isinstance(spec, list):
        return [_with_datapath_file(it, change) for it in spec]
    if isinstance(spec, dict) and "name" in spec:
        return spec | {"name": _with_datapath_file(spec["name"], change)}
    file, _, function = spec.rpartition(":") if isinstance(spec, str) else ("", "", "")
    return f"{change(file)}:{function}" if file.endswith(".py") else spec

"""The setting `model`: which reader a file goes to."""

import os
from pathlib import Path
from typing import Any

from fixloop.errors import InputError
from fixloop.models.model import MAX_BYTES, Model
from fixloop.models.npz_file import Orientation, read_npz
from fixloop.settings import Settings

_KINDS = "give an .onnx or .npz file, or an hls4ml project's folder or .yml config"
_PICKLED = "is never loaded, as unpickling can run code; "
_ADVICE = {
    (".pt", ".pth", ".ckpt"): f"{_PICKLED}export the model with torch.onnx.export",
    (".pkl", ".pickle", ".joblib"): f"{_PICKLED}export the model to ONNX, as with skl2onnx.to_onnx",
    (".h5", ".hdf5", ".keras"): 'is not read; export it with model.export(file, format="onnx")',
}


class ModelFile(Settings):
    file: str
    weights: Orientation | None = None
    """Which way round the matrices of an .npz file are."""

    @staticmethod
    def of(given: Any, folder: Path = Path()) -> "ModelFile":
        """From a path, or a table of these keys. A relative path starts at `folder`."""
        keys = dict(given) if isinstance(given, dict) else {"file": given}
        if not isinstance(file := keys.get("file"), str | os.PathLike) or not file:
            raise InputError(f"model: expected a path, not {file!r:.60}; {_KINDS}")
        path = folder / os.path.expanduser(file)  # noqa: PTH111, as Path's may raise
        return ModelFile.parse(keys | {"file": str(path)}, "model")

    def read(self) -> Model:
        try:
            return _read(Path(self.file), self.weights)
        except InputError as error:
            raise InputError(f"model {self.file}: {error}") from None
        except OSError as error:
            raise InputError(f"model {self.file}: {error.strerror or error}") from None


def _read(path: Path, orientation: Orientation | None) -> Model:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError("no such file")
    if orientation and suffix != ".npz":
        raise InputError("`weights` is only for .npz files; other files say which way they are")
    if path.is_dir() or suffix in (".yml", ".yaml"):
        from fixloop.models.hls4ml_project import read_hls4ml  # PyYAML is slow to import

        return read_hls4ml(path)
    if suffix not in (".onnx", ".npz") or not path.is_file():
        advice = (text for suffixes, text in _ADVICE.items() if suffix in suffixes)
        raise InputError(next(advice, f"is no kind of model that fixloop reads; {_KINDS}"))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"is over the limit of {MAX_BYTES >> 20} MB")
    return read_npz(path, orientation) if suffix == ".npz" else _read_onnx(path)


def _read_onnx(path: Path) -> Model:
    try:
        from fixloop.models.onnx_file import read_onnx
    except ModuleNotFoundError:
        raise InputError("reading ONNX needs an extra: pip install 'fixloop[onnx]'") from None
    return read_onnx(path)

"""Plain text, in whichever form of Unicode an editor or a shell saved it."""

import io
import json
import re
from typing import BinaryIO, TextIO


def decoded(file: BinaryIO, errors: str) -> TextIO:
    """UTF-8, -16 or -32, less any byte order mark, and with every line end as a newline."""
    # json's helper tells the three apart by their first bytes, with no statistics.
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors)


def natural_order(name: str) -> list[str | int]:
    """A key that sorts layer2 before layer10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]

"""Where fixloop keeps what it can make again. FIXLOOP_CACHE_DIR moves it."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("FIXLOOP_CACHE_DIR") or user_cache_path("fixloop"))

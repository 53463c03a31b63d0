"""The nightly run: `python -m nightly`, from the root of the repository."""

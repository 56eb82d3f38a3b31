"""The compiled code that the service uses: the EM package's, and the scanners of tables."""

from importlib import import_module

import gmm


def warm_up() -> None:
    """Compile it all, or load it from the disk cache, so that no request waits."""
    import_module("app.tables.upload")
    gmm.warm_up()

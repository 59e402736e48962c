"""How presets read stores and payloads, without the library that wrote them."""

import os


def has_store(store: str) -> bool:
    """Return whether the trial includes `store`. A connection error does not imply that it does not."""
    return store in os.environ["QUEUEQUAKE_STORES"].split(",")

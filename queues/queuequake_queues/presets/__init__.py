"""One module for each queue library: where it stores jobs, and how long it takes to recover them."""

# The wait on the real clock. Most libraries' default recovery time is far longer, and needs the virtual one.
MAX_RECOVERY_SECONDS = 120.0


def locate_starter(name: str) -> str:
    """Return the `Preset.starter` of the starter app in the directory `name` of this package."""
    return f"{__name__}:starters/{name}"

"""The built-in scenarios, and the resolution of scenario arguments to files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from queuequake.errors import BadInput, unknown
from queuequake.scenario.load import Scenario, load_scenario_file

CATALOG_DIRECTORY = (Path(__file__).parent.parent / "catalog").resolve()
SCENARIO_SUFFIXES = (".quake.yaml", ".quake.yml")


def list_catalog_files() -> list[Path]:
    """Return each GROUP/NAME.yaml, `core` first. Deeper directories contain apps."""
    return sorted(CATALOG_DIRECTORY.glob("*/*.yaml"), key=lambda path: (path.parent.name != "core", path))


def load_catalog() -> list[Scenario]:
    return [load_scenario_file(path, group=path.parent.name) for path in list_catalog_files()]


def find_scenarios(selectors: Iterable[str]) -> list[Scenario]:
    """Load the scenarios that `selectors` (paths, groups and names) match, without duplicates."""
    paths = {
        path.resolve(): (path, group) for selector in selectors for path, group in _resolve_selector(selector)
    }
    return [load_scenario_file(path, group=group) for path, group in paths.values()]


def _walk_scenario_files(directory: Path) -> Iterator[Path]:
    for path, subdirectories, names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not _is_excluded(path / name)]
        yield from (path / name for name in names if name.endswith(SCENARIO_SUFFIXES))


def _is_excluded(directory: Path) -> bool:
    """Whether `directory` is hidden or contains installed packages, which may have scenarios of their own."""
    is_hidden = directory.name.startswith(".")
    return is_hidden or directory.name == "node_modules" or (directory / "pyvenv.cfg").is_file()


def _resolve_selector(selector: str) -> list[tuple[Path, str]]:
    path = Path(selector)
    # Built-in names take precedence, because many projects have a directory called `core`.
    built_in = [
        file for file in list_catalog_files() if selector.lower() in ("all", file.parent.name, file.stem)
    ]
    if built_in:
        return [(file, file.parent.name) for file in built_in]
    try:
        is_directory, exists = path.is_dir(), path.exists()
    except ValueError:
        is_directory = exists = False
    if is_directory:
        files = sorted(_walk_scenario_files(path))
        if not (files := files or sorted(path.glob("*.yaml"))):
            raise BadInput(f"{selector}: this directory contains no *.quake.yaml file")
        return [(file, "") for file in files]
    if exists or path.suffix.lower() in (".yaml", ".yml") or "/" in selector:
        return [(path, "")]
    names = {name for file in list_catalog_files() for name in (file.stem, file.parent.name)}
    local_names = {file.name for file in Path.cwd().glob("*.quake.yaml")}
    raise BadInput(
        unknown("scenario", selector, {"all", *names, *local_names}) + " `queuequake list` shows the catalog."
    )

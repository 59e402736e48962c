"""Repacks this installation as a wheel, so that a container runs the same version."""

import os
from collections.abc import Iterator
from pathlib import Path
lazy import base64
lazy import hashlib
lazy import importlib.metadata
lazy import importlib.resources
lazy import io
lazy import zipfile

_PACKAGES = ("queuequake", "queuequake_queues")
_WHEEL_METADATA = "Wheel-Version: 1.0\nGenerator: queuequake\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel() -> tuple[str, bytes]:
    """Its file name and its content, which is the same each time."""
    installed = importlib.metadata.distribution("queuequake")
    stem = f"queuequake-{installed.version}"
    files = {name: content for package in _PACKAGES for name, content in _read_package_files(package)}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL_METADATA.encode()
    record = [f"{name},sha256={_compute_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for name, content in files.items():
            # A bare ZipInfo has a fixed date.
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _read_package_files(package: str) -> Iterator[tuple[str, bytes]]:
    root = Path(str(importlib.resources.files(package)))
    # In a checkout the catalog is a link.
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__", "node_modules"})
        for path in (Path(directory, name) for name in sorted(names)):
            yield path.relative_to(root.parent).as_posix(), path.read_bytes()


def _compute_digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()

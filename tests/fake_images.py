"""Fakes of the public images, for an engine that cannot pull.

They hold conda-forge's programs behind the official images' entry points, paths and users. Run this file to
download what they need, before going where there is no network.
"""

import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zlib
from collections import defaultdict
from pathlib import Path

from queuequake.platform.cache import ensure_cached, ensure_conda_prefix
from queuequake.stores.postgres.launch_config import resolve_postgres_binaries
from queuequake.stores.redis.launch_config import resolve_redis_binaries
from support import ROOT

IMAGE_PREFIX = "queuequake-test/"
TOOLS = "sh cat chmod chown env id ln mkdir rm setpriv uname"
GLIBC = (
    "libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2 libgcc_s.so.1 libstdc++.so.6"
)
PASSWD = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\nserver:x:999:999::/:/bin/sh\n"
_UNUSED = ("/share/doc", "/share/man", "/share/terminfo", "/lib/terminfo")
AS_SERVER = """if [ "$(id -u)" = 0 ]; then
    chown server "${PGDATA:-.}"
    exec setpriv --reuid 999 --regid 999 --clear-groups "$0" "$@"
fi"""
REDIS = f"""#!/bin/sh -e
case $1 in -*) set -- redis-server "$@" ;; esac
{AS_SERVER}
exec "$@"
"""
# As in the official image, a first server that takes no TCP says that it is ready, and stops again.
POSTGRES = f"""#!/bin/sh -e
case $1 in -*) set -- postgres "$@" ;; esac
{AS_SERVER}
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    echo "$POSTGRES_PASSWORD" > /tmp/password
    initdb --no-sync --encoding=UTF8 --username=postgres --pwfile=/tmp/password
    echo "listen_addresses = '*'" >> "$PGDATA/postgresql.conf"
    echo "host all all all $POSTGRES_HOST_AUTH_METHOD" >> "$PGDATA/pg_hba.conf"
    pg_ctl --wait --options="-c listen_addresses=" start
    pg_ctl --wait --mode=fast stop
fi
exec "$@"
"""


def run_docker(*args, **keywords):
    result = subprocess.run(["docker", *map(str, args)], capture_output=True, **keywords)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout.decode()


def install_server(binaries):
    binaries.install()
    return binaries.prefix


def install_python(version):
    return ensure_conda_prefix(f"python {version}.*", "pip")


def build_wheels():
    """All that installing queuequake from its source takes."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    pip = [
        install_python("3.15") / "bin/python",
        "-m",
        "pip",
        "wheel",
        "--quiet",
        *requirements,
        "--wheel-dir",
    ]
    name = f"test-wheels-{zlib.crc32(repr(requirements).encode()):08x}"
    return ensure_cached(name, lambda directory: subprocess.run([*pip, directory], check=True))


def build_conda_mirror():
    """A local conda-forge with just the packages that the starter's Dockerfile asks for."""

    def build(directory):
        root = directory / "root"
        create = ["micromamba", "create", "--yes", "--quiet", "--download-only", "--root-prefix", root]
        subprocess.run([*create, "--name=unused", "--channel=conda-forge", "python=3.15", "pip"], check=True)
        indexes = defaultdict(lambda: {"packages": {}, "packages.conda": {}})
        for path in root.glob("pkgs/**/info/repodata_record.json"):
            record = json.loads(path.read_text())
            subdir, file = directory / "conda-forge" / record["subdir"], record["fn"]
            subdir.mkdir(parents=True, exist_ok=True)
            (path.parents[2] / file).rename(subdir / file)
            del record["url"], record["channel"]
            indexes[subdir]["packages.conda" if file.endswith(".conda") else "packages"][file] = record
        for subdir, index in indexes.items():
            (subdir / "repodata.json").write_text(json.dumps(index))
        shutil.rmtree(root)

    return ensure_cached("test-mirror", build)


def import_image(name, directory, *changes, tools="", files=None, links=None):
    """Import an image with a shell, the host's glibc and `directory`, each at its path on the host."""
    label = f"recipe={zlib.crc32(Path(__file__).read_bytes() + bytes(directory)):08x}"
    if run_docker("images", "--quiet", "--filter", f"label={label}", IMAGE_PREFIX + name):
        return IMAGE_PREFIX + name
    programs = {tool: shutil.which(tool) for tool in f"{TOOLS} {tools}".split()}
    libraries = set(
        re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs.values()], text=True))
    )
    libc_directory = next(Path(library).parent for library in libraries if library.endswith("/libc.so.6"))
    libraries |= {str(libc_directory / library) for library in GLIBC.split()}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        directories = set()

        def add_parents(path):
            # Docker would make them private.
            for parent in sorted(set(Path(path).parents[:-1]) - directories):
                add(str(parent), type=tarfile.DIRTYPE)

        def add(path, content=b"", **attributes):
            add_parents(path)
            directories.add(Path(path))
            member = tarfile.TarInfo(path.lstrip("/"))
            for attribute, value in ({"mode": 0o755, "size": len(content)} | attributes).items():
                setattr(member, attribute, value)
            tar.addfile(member, io.BytesIO(content))

        for path in ("/tmp", "/data", "/var/lib/postgresql/data"):
            add(path, type=tarfile.DIRTYPE, mode=0o1777 if path == "/tmp" else 0o700)
        for path in libraries:
            add(path, Path(path).read_bytes())
        for tool, path in programs.items():
            add(f"/bin/{tool}", Path(path).read_bytes())
        for path, text in {"/etc/passwd": PASSWD, **(files or {})}.items():
            add(path, text.encode())
        for path, target in (links or {}).items():
            add(path, type=tarfile.SYMTYPE, linkname=str(target))
        add_parents(directory)
        tar.add(directory, filter=lambda member: None if member.name.endswith(_UNUSED) else member)
    options = [
        f"--change={change}" for change in ("ENV PATH=/usr/local/bin:/bin", f"LABEL {label}", *changes)
    ]
    run_docker("import", *options, "-", IMAGE_PREFIX + name, input=archive.getvalue())
    return IMAGE_PREFIX + name


def build_server_images():
    entry = 'ENTRYPOINT ["/docker-entrypoint.sh"]'
    redis, postgres = (
        install_server(resolve_redis_binaries(None)),
        install_server(resolve_postgres_binaries(None)),
    )
    import_image(
        "redis:7.4",
        redis,
        entry,
        'CMD ["redis-server"]',
        "WORKDIR /data",
        "VOLUME /data",
        files={"/docker-entrypoint.sh": REDIS},
        links={"/usr/local": redis},
    )
    import_image(
        "postgres:17",
        postgres,
        entry,
        'CMD ["postgres"]',
        "ENV PGDATA=/var/lib/postgresql/data",
        "VOLUME /var/lib/postgresql/data",
        files={"/docker-entrypoint.sh": POSTGRES},
        links={"/usr/local": postgres},
    )


def build_python_image(version):
    return import_image(
        f"python:{version}", install_python(version), links={"/usr/local": install_python(version)}
    )


def build_mamba_image():
    offline = (
        f"ENV MAMBA_ROOT_PREFIX=/tmp/mamba MAMBA_CHANNEL_ALIAS={build_conda_mirror().as_uri()} PIP_NO_INDEX=1"
    )
    # It insists on these, even for a channel on disk.
    certificates = {
        "/etc/ssl/certs/ca-certificates.crt": (install_python("3.15") / "ssl/cacert.pem").read_text()
    }
    return import_image("micromamba", build_conda_mirror(), offline, tools="micromamba", files=certificates)


if __name__ == "__main__":
    fetched = (
        install_server(resolve_redis_binaries(None)),
        install_server(resolve_postgres_binaries(None)),
        install_python("3.10"),
        build_wheels(),
        build_conda_mirror(),
    )
    print(*fetched, sep="\n", file=sys.stderr)

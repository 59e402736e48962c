"""The entry point of the Compose container: runs queuequake as the owner of the mounted directory."""

import os
import pwd
import socket
import sys
from pathlib import Path


def become_owner_of(directory: Path, cache: Path) -> None:
    """What the run writes then belongs to the user. Docker Desktop shows any mount as root's, and maps it."""
    owner = directory.stat()
    cache.mkdir(parents=True, exist_ok=True)
    os.chown(cache, owner.st_uid, owner.st_gid)
    if owner.st_uid not in {user.pw_uid for user in pwd.getpwall()}:
        # initdb refuses a user who has no name.
        with Path("/etc/passwd").open("a") as passwd:
            passwd.write(f"queuequake:x:{owner.st_uid}:{owner.st_gid}::/tmp:/bin/sh\n")
    os.environ["HOME"] = pwd.getpwuid(owner.st_uid).pw_dir
    os.setgroups([])
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)


def main() -> None:
    os.environ["QUEUEQUAKE_CONTAINER"] = socket.gethostname()
    # Slim Node images have no certificates, without which no server can be fetched.
    bundled_certificates = Path(sys.prefix, "ssl/cacert.pem")
    if bundled_certificates.exists() and not Path("/etc/ssl/certs").exists():
        os.environ.setdefault("SSL_CERT_FILE", str(bundled_certificates))
    if os.geteuid() == 0:
        become_owner_of(Path(), Path(os.environ["QUEUEQUAKE_CACHE"]))
    os.execv(sys.executable, [sys.executable, "-I", "-m", "queuequake", *sys.argv[1:]])


if __name__ == "__main__":
    main()

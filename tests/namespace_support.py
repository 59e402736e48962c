"""Running a test in namespaces that hold only its own name server and listeners."""

import fcntl
import multiprocessing
import os
import socket
import struct
import sys
import traceback
from functools import partial, wraps
from pathlib import Path

from queuequake.platform.linux import check_errno, libc

SERVER_IP = "192.0.2.1"
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP, MS_BIND = 0x8914, 0x8916, 1, 4096
MS_REC, MS_PRIVATE = 1 << 14, 1 << 18


def enter_namespaces(keep_user):
    user_id, group_id = os.geteuid(), os.getegid()
    if user_id or not keep_user:
        os.unshare(os.CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user_id if keep_user else 0} {user_id} 1")
        Path("/proc/self/gid_map").write_text(f"{group_id if keep_user else 0} {group_id} 1")
    os.unshare(os.CLONE_NEWNET | os.CLONE_NEWNS)
    # Otherwise root's mounts below would propagate to the machine.
    check_errno(libc.mount(b"none", b"/", None, MS_REC | MS_PRIVATE, None))
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(SERVER_IP))
        fcntl.ioctl(control, SIOCSIFADDR, request)
    check_errno(libc.mount(b"none", b"/run", b"tmpfs", 0, None))
    replace_file("/etc/nsswitch.conf", "hosts: files dns\n")
    replace_file("/etc/hosts", f"127.0.0.1 localhost\n::1 localhost\n{SERVER_IP} static.example.test\n")
    replace_file("/etc/resolv.conf", f"nameserver {SERVER_IP}\n")


def replace_file(path, text):
    source, target = Path("/run", Path(path).name), Path(path).resolve()
    source.write_text(text)
    # It may be a link into /run, which is now empty.
    if not target.exists():
        target.parent.mkdir(parents=True)
        target.touch()
    check_errno(libc.mount(bytes(source), bytes(target), None, MS_BIND, None))


def in_namespaces(test, keep_user=False):
    @wraps(test)
    def run_test(**fixtures):
        def run_child():
            try:
                enter_namespaces(keep_user)
                test(**fixtures)
            except BaseException:
                traceback.print_exc()
                sys.exit(1)

        child = multiprocessing.get_context("fork").Process(target=run_child)
        child.start()
        child.join()
        assert child.exitcode == 0, "see the captured stderr"

    return run_test


# For whole trials: under root, their servers run as nobody.
in_namespaces_as_same_user = partial(in_namespaces, keep_user=True)

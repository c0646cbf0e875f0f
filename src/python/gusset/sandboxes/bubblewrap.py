"""The command line that starts a program in a sandbox."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gusset.model.sandboxes import VARIABLE, Obstacle
from gusset.vendors.cpu import CPU
from gusset.vendors.interface import Vendor

HOME = "/home/tester"
USER_ID = 1000  # What everyone but root becomes.
DRIVER = "/gusset/driver"

_SYSTEM = ("usr", "etc", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
# Thread pools and allocators size themselves by these.
_ABOUT_THE_CPU = ("/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm")
# Root keeps its rights over files, memory and limits, so that its tests end as they do outside.
# Drivers pin memory beyond the limit only with IPC_LOCK.
_CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "KILL": 5,
    "SETGID": 6,
    "SETUID": 7,
    "IPC_LOCK": 14,
    "SYS_NICE": 23,
    "SYS_RESOURCE": 24,
}
_SYS_ADMIN = 21
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Devices:
    """What a vendor's devices need of the host."""

    vendor: Vendor = CPU
    files: tuple[Mount, ...] = ()
    server: str | None = None  # The vendor's `server_directory`.

    @classmethod
    def of(cls, vendor: Vendor, environ: Mapping[str, str]) -> Devices:
        vendor.create_device_nodes(environ)
        files = vendor.driver_files(environ).items()
        mounts = tuple(Mount(Path(path), os.path.join(DRIVER, name)) for name, path in files)
        return cls(vendor, mounts, vendor.server_directory(environ))


@dataclass(frozen=True)
class Bubblewrap:
    program: Path
    root: Path
    network: bool = False

    def invocation(
        self,
        command: Sequence[str],
        environ: Mapping[str, str],
        *,
        cwd: str,
        private: Path,
        mounts: Iterable[Mount] = (),
        devices: Devices = Devices(),
        hostnames: Sequence[str] = ("sandbox",),
        keeps_network: bool = False,
    ) -> tuple[list[str], dict[str, str]]:
        """Return a command and its variables.

        `private` is an empty directory, for /tmp and the home. The first hostname is the sandbox's.
        With `keeps_network`, the caller has already moved it to a private one.
        """
        environ = {"HOME": HOME, "TMPDIR": "/tmp", **environ, VARIABLE: "1"}
        mounts = [*_private_directories(private), *mounts, *devices.files]
        flags = [*_namespaces(), "--hostname", hostnames[0], *self._system()]
        hosts = f"127.0.0.1 localhost {' '.join(hostnames)}\n::1 localhost\n".encode()
        if self.network or devices.vendor.needs_network:
            hosts += Path("/etc/hosts").read_bytes() if os.path.exists("/etc/hosts") else b""
            flags += _if_present("--ro-bind", ["/etc/resolv.conf"])
            for name in (name for name in _CERTIFICATES if os.path.isfile(environ.get(name, ""))):
                mounts.append(Mount(Path(environ[name]), f"/gusset/{name}"))
                environ[name] = mounts[-1].target
        elif not keeps_network:
            flags.append("--unshare-net")
        (private / "hosts").write_bytes(hosts)
        mounts.append(Mount(private / "hosts", "/etc/hosts"))
        if devices.vendor is CPU:
            flags += ["--dev", "/dev", *_if_present("--ro-bind", _ABOUT_THE_CPU)]
        else:  # All of both, because hiding a node that some driver needs is the worse mistake.
            flags += ["--dev-bind", "/dev", "/dev", "--ro-bind", "/sys", "/sys"]
            for name, part in (("PATH", "bin"), ("LD_LIBRARY_PATH", "lib")):
                environ[name] = ":".join(filter(None, [environ.get(name), f"{DRIVER}/{part}"]))
        if devices.server:
            mounts.append(Mount(Path(devices.server), "/gusset/server", writable=True))
            environ[devices.vendor.server_variable] = mounts[-1].target
        else:
            flags += ["--unshare-ipc", "--perms", "1777", "--tmpfs", "/dev/shm"]
        for each in mounts:
            flags += ["--bind" if each.writable else "--ro-bind", str(each.source), each.target]
        flags += _if_present("--ro-bind", devices.vendor.driver_state)
        # The loader's variables are for the command. Others stay out of what `ps` shows.
        for name in [name for name in environ if name.startswith("LD_")]:
            flags += ["--setenv", name, environ.pop(name)]
        flags += ["--remount-ro", "/", "--chdir", cwd]
        return [str(self.program), *flags, "--", *command], environ

    def obstacle(self) -> Obstacle | None:
        """Start a sandbox, and say why that failed if it did."""
        with tempfile.TemporaryDirectory() as private:
            command, environ = self.invocation(["/bin/true"], {}, cwd="/", private=Path(private))
            done = subprocess.run(command, env=environ, capture_output=True, errors="replace")
        if not done.returncode:
            return None
        cause = done.stderr.strip().partition("\n")[0].partition(". ")[0].removeprefix("bwrap: ")
        return Obstacle(cause or f"bubblewrap ended with {done.returncode}", _fix())

    def _system(self) -> Iterator[str]:
        """Mount the root's directories one by one, so that others can be made beside them."""
        for name in (*_SYSTEM, *(() if self.root == Path("/") else ("var",))):
            path = self.root / name
            if path.is_symlink():
                yield from ("--symlink", os.readlink(path), f"/{name}")
            elif path.exists():
                yield from ("--ro-bind", str(path), f"/{name}")
        yield from ("--proc", "/proc")


def _namespaces() -> list[str]:
    flags = ["--die-with-parent", "--unshare-uts", *(["--unshare-pid"] if can_mount_proc() else [])]
    if os.geteuid():
        return [*flags, "--unshare-user", "--uid", str(USER_ID), "--gid", str(USER_ID)]
    # Asked to keep one that it lacks, bubblewrap would drop none.
    kept = [f"CAP_{name}" for name, number in _CAPABILITIES.items() if _holds(number)]
    flags += ["--cap-drop", "ALL", *(word for name in kept for word in ("--cap-add", name))]
    return flags if is_privileged() else [*flags, "--unshare-user"]


def is_privileged() -> bool:
    """Say whether this process can make namespaces without one for users."""
    return not os.geteuid() and _holds(_SYS_ADMIN)


def _holds(capability: int) -> bool:
    held = re.findall(rb"CapEff:\s*(\w+)", Path("/proc/self/status").read_bytes())
    return bool(int(held[0], 16) >> capability & 1)


def can_mount_proc() -> bool:
    """Say whether a sandbox can have a /proc, and so process ids, of its own.

    The kernel lets no user namespace uncover what is mounted over, unless that is always empty.
    Containers cover parts of /proc, and NVIDIA's runtime does so even in a privileged one.
    """
    if is_privileged() and "4294967295" in Path("/proc/self/uid_map").read_text():
        return True
    covered = rb"(?m)^(\S+ ){4}/proc/(?!sys/fs/binfmt_misc |fs/nfsd )"
    return not re.search(covered, Path("/proc/self/mountinfo").read_bytes())


def _private_directories(private: Path) -> Iterator[Mount]:
    places = {
        HOME: "home",
        "/root": "home",
        "/tmp": "tmp",
        "/var/tmp": "var-tmp",
        "/run": "run-state",
    }
    (private / "run-state/lock").mkdir(parents=True, exist_ok=True)
    for target, name in places.items():
        (private / name).mkdir(exist_ok=True)
        (private / name).chmod(0o1777 if name.endswith("tmp") else 0o755)
        yield Mount(private / name, target, writable=True)


def _if_present(flag: str, paths: Iterable[str]) -> list[str]:
    return [word for path in paths if os.path.exists(path) for word in (flag, path, path)]


def _fix() -> str:
    restriction = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    if any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/run/secrets"))):
        return (
            "Start this container with --security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined, or make the pod privileged"
        )
    if restriction.exists() and restriction.read_text().strip() == "1":
        return "Run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    return "Allow user namespaces, as with: sudo sysctl user.max_user_namespaces=15000"

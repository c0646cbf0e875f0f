"""Gusset's Debian layers beside a root file system in which dpkg installed the same packages."""

import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from gusset.debian import mirror, releases, rootfs
from gusset.images import debian_layers, oci
from gusset.images.cache import LayerCache
from gusset.images.layouts import write_layout
from gusset.model.bases import DebianBase
from gusset.model.platforms import AMD64
from gusset.stacks import debian_locks as lock
from tests.support.stores import OUTER, outer_context
from tests.support.tools import require, unavailable

STAGES = (
    ("ffmpeg", "libgl1", "libglib2.0-0", "libsndfile1", "libzbar0", "graphviz", "curl", "less"),
    (
        *("g++", "git", "git-lfs", "libopenblas0", "openmpi-bin", "libopenmpi-dev", "rdma-core"),
        *("ibverbs-providers", "openssh-client", "openssh-server", "procps", "sudo"),
    ),
)
# What is different, and why no program minds or where Gusset says so.
EXPECTED = {
    "left out, as in slim images": r"usr/share/(doc|info|lintian|locale|man)/.*|.*\.\d?\w*\d\.gz",
    "logs, locks and backups": r"var/(log|cache|lib/apt)/.*|run/.*|etc/(\w+-|\.pwd\.lock)",
    "services": r"etc/(rc.\.d|systemd|runit)/.*|var/lib/systemd.*|usr/lib/udev/hwdb\.bin",
    "records for upgrades": r"var/lib/(ucf/.*|pam/.*|shells\.state|dpkg/.*)",
    "compared by other tests": r"etc/(passwd|group|g?shadow|shells|ld\.so\.cache|pam\.d/common.*)"
    r"|etc/gitconfig|etc/ca-certificates\.conf|.*/graphviz/config6a",
    "Gusset's own": r"usr/share/gusset.*|etc/apt/sources\.list\.d/debian\.sources",
    "named by packaging": r"usr/share/mime/.*|.*/loaders\.cache|etc/ssh/ssh_host_.*",
    "fontconfig's cache": r"usr/(local/)?share/fonts/.*\.uuid",
}
PROGRAMS = {
    "loader": "ldconfig -p | grep '=>'",
    "accounts": "cut -d: -f1,2,5- /etc/passwd | sort; cut -d: -f1,2,4 /etc/group | sort; "
    "cut -d: -f1,2,4- /etc/shadow | sort; sort /etc/gshadow; sort -u /etc/shells",
    "pam": "grep -hv '^#' /etc/pam.d/common-* | xargs -n1; su -s /bin/sh nobody -c id; sudo -n id",
    "dpkg": "dpkg-query -W -f '${binary:Package} ${Version} ${Status} ${source:Package} "
    "${Conffiles}\\n'; dpkg --audit; apt-get -qq check; dpkg -S /usr/bin/ffmpeg; dpkg -L tar; "
    "sort /var/lib/dpkg/triggers/File /var/lib/dpkg/triggers/ldconfig",
    "alternatives": "update-alternatives --get-selections | grep -v /man/; "
    "update-alternatives --query mpi; update-alternatives --query libblas.so.3-x86_64-linux-gnu",
    "certificates": "grep -v '^#' /etc/ca-certificates.conf | sort; openssl verify -no-CAfile "
    "-no-CAstore -CApath /etc/ssl/certs /etc/ssl/certs/ISRG_Root_X1.pem",
    "ffmpeg": "ffmpeg -v error -f lavfi -i testsrc=d=0.2 -c:v libx264 -threads 1 -f md5 -",
    "graphviz": "for format in svg png; do echo 'digraph {a -> b}' | dot -T$format | cksum; done; "
    "echo 'graph {a -- b}' | neato -Tplain; dot -T? 2>&1 || true",
    "compilers": "cd /tmp; echo 'int main() {}' >a.cc; c++ a.cc; ./a.out; cc -xc a.cc; "
    "mpicxx a.cc; ./a.out; echo built",
    "mpi": "mpirun --allow-run-as-root --oversubscribe -n 2 echo rank",
    "rdma": "ls /etc/libibverbs.d; getent group rdma | cut -d: -f1",
    "ssh": "mkdir -p /run/sshd; ssh-keygen -A >/dev/null; sshd -T | sort; ssh -G host",
    "git": "git config --system --list | sort; git lfs version",
    "others": "date +%Z; awk 'BEGIN {print 1}'; which pager; getent services ssh; fc-match serif",
}


def inside(root, script):
    sandbox = [require("bwrap"), "--bind", root, "/", "--dev", "/dev", "--proc", "/proc"]
    sandbox += ["--unshare-net", "--unshare-pid", "--unshare-uts", "--hostname", "localhost"]
    variables = {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/root",
        "DEBIAN_FRONTEND": "noninteractive",
    }
    command = [*sandbox, "--cap-add", "ALL", "--chdir", "/", "sh", "-ec", script]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def install_with_dpkg(root, base, stages):
    """Do as debootstrap does for the base, and as a Dockerfile does for each stage."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for deb in base.values():
        unpack = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink'
        subprocess.run(["sh", "-c", unpack, deb], cwd=root, check=True)
    (root / "usr/bin/awk").symlink_to("mawk")
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    dpkg = "dpkg --force-depends --force-unsafe-io"
    first = "base-passwd base-files dpkg libc6 perl-base mawk debconf"
    bootstrap = (
        f"for name in {first}; do {dpkg} --install /debs/$name.deb; done; "
        f"{dpkg} --unpack /debs/*.deb; {dpkg} --force-configure-any --configure --pending"
    )
    apt = "apt-get install -y -o Dpkg::Options::=--force-unsafe-io /debs/*.deb"
    for debs, script in [(base, bootstrap), *((stage, apt) for stage in stages)]:
        (root / "debs").mkdir()
        for name, deb in debs.items():
            shutil.copy(deb, root / "debs" / f"{name}.deb")
        inside(root, script)
        shutil.rmtree(root / "debs")


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    require("dpkg-deb")
    if os.geteuid():
        unavailable("dpkg needs root to give files their owners")
    context = outer_context()
    base = DebianBase("toy", "base", "bookworm", (), (AMD64.name,), sum(STAGES, ()), True)
    pins = lock.resolve(base, releases.read_packages(context, base, AMD64))
    directory = tmp_path_factory.mktemp("roots")

    cache = LayerCache(context, f"test {directory} {os.getpid()}", 2 * 10**9)
    layers = [*debian_layers.base_layers(cache, pins)]
    for count in (1, 2):
        layers += debian_layers.added_layers(cache, pins, STAGES[:count])
    image = oci.Image(AMD64, tuple(layers), {})
    layout = write_layout(OUTER, [image], "image", directory / "layout").directory
    unpack = [require("umoci"), "raw", "unpack", "--image", f"{layout}:image", directory / "ours"]
    subprocess.run(unpack, check=True)

    first = pins.added_by(STAGES[0])
    batches = pins.packages, first, [pin for pin in pins.optional if pin not in first]
    debs = [{pin.name: mirror.download(context, pin) for pin in batch} for batch in batches]
    install_with_dpkg(directory / "theirs", debs[0], debs[1:])
    yield directory / "ours", directory / "theirs"
    shutil.rmtree(directory)


def listing(root):
    """Describe each file. Owners go by name, since numbers depend on the order of installation."""
    users, groups = (
        {int(line.split(":")[2]): line.split(":")[0] for line in (root / name).open()}
        for name in ("etc/passwd", "etc/group")
    )
    found = {}
    for directory, directories, files in os.walk(root):
        for path in (Path(directory, name) for name in directories + files):
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else None
            if stat.S_ISREG(status.st_mode):
                content = hash(path.read_bytes())
            described = (stat.filemode(status.st_mode), users[status.st_uid], groups[status.st_gid])
            found[str(path.relative_to(root))] = (*described, content)
    return found


def test_the_files_are_the_same(roots):
    ours, theirs = map(listing, roots)
    expected = re.compile("|".join(EXPECTED.values()))
    differences = {}
    for path in sorted(ours.keys() | theirs.keys()):
        own, other = ours.get(path), theirs.get(path)
        if own and other and own[0][0] == "l" and other[0][0] == "-":  # Gusset's hard links.
            own = ours.get(own[3].lstrip("/")) or ours.get(f"usr{own[3]}")
        if own != other and not expected.fullmatch(path):
            differences[path] = own, other
    assert len(theirs) > 10_000 and not differences


def test_packaging_names_the_scripts_that_it_cannot_reproduce(roots):
    named = (roots[0] / rootfs.UNREPRODUCED).read_text().splitlines()
    assert [line.partition(":")[0] for line in named] == [
        "libgdk-pixbuf-2.0-0",
        "openssh-server",
        "shared-mime-info",
    ]


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_behave_alike(roots, name):
    ours, theirs = (inside(root, PROGRAMS[name]) for root in roots)
    assert theirs and ours == theirs

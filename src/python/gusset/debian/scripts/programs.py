"""The programs that scripts may call, and the scripts that Gusset replaces whole."""

from gusset.debian.scripts import (
    accounts,
    alternatives,
    certificates,
    conditions,
    dpkg,
    files,
    graphviz,
    pam,
    text,
)
from gusset.debian.scripts.calls import Call, Program
from gusset.debian.scripts.syntax import Unsupported

_GIT_LFS = """\
[filter "lfs"]
\tclean = git-lfs clean -- %f
\tsmudge = git-lfs smudge -- %f
\tprocess = git-lfs filter-process
\trequired = true
"""
_WITHOUT_EFFECT = (
    ": true sleep date mountpoint"
    # They act on upgrades and removals, or keep books for them.
    " dpkg-maintscript-helper dpkg-trigger ucfr"
    # A container has no services or devices of its own.
    " deb-systemd-helper deb-systemd-invoke invoke-rc.d update-rc.d systemctl runit-helper"
    " udevadm systemd-hwdb"
    # They fill caches that programs do without. The loader's is written once all scripts have run.
    " fc-cache py3compile ldconfig"
)


def _nothing(call: Call) -> None:
    pass


def _git(call: Call) -> None:
    if call.arguments[:2] != ["lfs", "install"]:
        raise ValueError(call.arguments)
    call.tree.write("etc/gitconfig", _GIT_LFS)


def _update_shells(call: Call) -> None:
    tree, shipped = call.tree, "usr/share/debianutils/shells"
    lists = [shipped, *(f"{shipped}.d/{name}" for name in tree.names(f"{shipped}.d"))]
    lines = [line for path in lists for line in tree.text(path).splitlines()]
    merged = [f"/{tree.resolve(line, follow=False)}" for line in lines if line.startswith("/")]
    tree.write("etc/shells", "".join(f"{line}\n" for line in dict.fromkeys(lines + merged)))


def _index_of(pattern: str) -> Program:
    """Stand in for a program that indexes a directory, and does nothing while it has no input."""

    def index(call: Call) -> None:
        if call.tree.names(call.arguments[-1], pattern):
            raise Unsupported(call.arguments[-1])

    return index


def _uname(call: Call) -> None:
    call.options("s")
    call.print("Linux")


PROGRAMS: dict[str, Program] = {
    **dict.fromkeys(_WITHOUT_EFFECT.split(), _nothing),
    **{
        program.__name__: program
        for program in (
            *(files.mkdir, files.rmdir, files.rm, files.ln, files.cp, files.mv, files.install),
            *(files.touch, files.mktemp, files.chmod, files.chown, files.chgrp, files.cmp),
            *(files.readlink, files.realpath, files.stat, conditions.test),
            *(text.echo, text.printf, text.cat, text.grep, text.basename, text.dirname),
            *(accounts.getent, accounts.addgroup, accounts.adduser, accounts.shadowconfig),
            *(dpkg.dpkg, dpkg.ucf),
        )
    },
    "[": conditions.bracket,
    "false": lambda call: False,
    "dpkg-divert": dpkg.divert,
    "dpkg-statoverride": dpkg.statoverride,
    "gio-querymodules": _index_of("*.so"),
    "git": _git,
    "glib-compile-schemas": _index_of("*.xml"),
    "groupadd": accounts.addgroup,
    "libgvc6-config-update": graphviz.configure,
    "pam-auth-update": pam.update,
    "uname": _uname,
    "update-alternatives": alternatives.update_alternatives,
    "update-shells": _update_shells,
}

# On a first installation, most of these only look at the running kernel or at an earlier state.
REPLACED_SCRIPTS: dict[tuple[str, str], Program] = {
    ("ca-certificates", "postinst"): certificates.configure,
    ("dash", "postinst"): _nothing,
    ("dpkg", "postinst"): _nothing,
    ("libc6", "preinst"): _nothing,
    ("libc6", "postinst"): _nothing,
    ("ucf", "preinst"): _nothing,
    ("usr-is-merged", "postinst"): _nothing,
}

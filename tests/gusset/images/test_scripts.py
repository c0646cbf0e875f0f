"""Gusset's shell beside dash, and what it says of scripts that it cannot follow."""

import subprocess

import pytest

from gusset.debian.debs import Unpacked
from gusset.debian.installer import Installer
from gusset.debian.scripts.calls import Call
from gusset.debian.scripts.programs import PROGRAMS
from gusset.debian.scripts.shell import Shell
from gusset.debian.tree import Tree
from gusset.layers.layer import Entry
from tests.support.tools import require

SCRIPTS = [
    'a="x  y"; echo $a "$a" \'$a\' ${a}z "${b:-no b}" ${a:+set} "${2+two}" "${3-none}" $#',
    'p=/a/b.tar.gz; echo ${p#*/} ${p##*/} ${p%.*} "${p%%.*}" ${p#"*"} ${q:=new} $q $((1+2))',
    'f() { local a=1; echo "$#:$1"; return 3; }; a=0; f "$@" || echo $? $a; f $2; f "" x',
    'for x in a "b c" `echo d e` "$(echo "f  g")"; do [ "$x" = d ] && continue; echo "$x"; done',
    'case $1 in (a|b) echo 1;; "conf*") echo 2;; conf*) echo 3 ;; *) echo 4; esac',
    "set -e; false || true; ! true; if false; then :; elif true; then echo a; fi; false; echo b",
    "set -e; f() { false; echo reached; }; f && echo yes; (exit 4); echo not",
    "set -e; a=$(false); echo not",
    'x=1; cat <<-E\n\t$x `echo 2` \\$y "q"\n\tE\ncat <<"E" | grep -v b\n$x\nb\nE\necho end # no',
    'IFS=:; v=a:b; for x in $v; do echo $x; done; printf "%s-%s\\n" 1 2 3',
    "printf '1 2 3\\n4\\n' | while read a b; do echo \"$b,$a\"; done; set -- x y; shift; echo $1",
    "mkdir -p d/e; touch d/a.c d/b.c d/.h.c; ln -s a.c d/l; echo d/*.c d/*.x 'd/*'; readlink d/l",
    "echo a >f; echo b >>f; cp f g; mv g h; rm f; cat h; cat <f || echo gone; mkdir x/y || echo no",
    "mkdir d; (cd d; touch a); chmod u+x,go-r d/a; stat -c %a d/a; rmdir d || echo full",
    "[ -z '' -a ! -e none ] && [ \\( a = b -o 2 -gt 1 \\) -a -n x ] && [ ! a = b ] && echo yes",
    "echo a+b | grep -q '^a+b$' && echo ab | grep -Ex '(a|b)+'; missing-program; echo $?",
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_does_what_it_does_in_dash(script, tmp_path):
    command = [require("dash"), "-c", script, "sh", "configure", ""]
    real = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, umask=0o022)
    call = Call(Tree(), "toy", ["configure", ""])
    shell = Shell(call, PROGRAMS)
    assert (shell.run_script(script), call.stdout.getvalue()) == (real.returncode, real.stdout)
    assert not shell.unsupported


def installed(script):
    control = {
        "control": Entry("control", b"Package: toy\nArchitecture: all\n"),
        "postinst": Entry("postinst", script.encode()),
    }
    files = [Entry.directory("etc"), Entry("usr/bin/indexer", mode=0o755)]
    installer = Installer()
    installer.install([Unpacked(control, [*files, Entry("lib/x86_64-linux-gnu/libc.so.6")])])
    return installer


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("#!/bin/sh\nindexer >/etc/index", "indexer"),
        ("#!/bin/sh\nln --backup a /etc/index", "ln (option backup)"),
        ("#!/usr/bin/perl\n", "its postinst, which is not a shell script"),
        ("#!/bin/bash\n\na=(1 2)", "the syntax of line 3 in its postinst"),
        ("#!/bin/sh -e\ncp /none /etc/index", "the end of its postinst"),
        ("#!/bin/sh\nwhile :; do :; done", "a loop that does not end in its postinst"),
    ],
)
def test_what_cannot_be_reproduced_is_named_and_leaves_no_file(script, named):
    installer = installed(script)
    assert installer.unreproduced == {"toy": [named]}
    assert not installer.tree.find("etc/index", follow=False)


def test_a_step_that_a_first_installation_skips_is_not_named():
    installer = installed('#!/bin/sh\n[ -z "$2" ] || indexer\necho made >/etc/made')
    assert not installer.unreproduced and installer.tree.text("etc/made") == "made\n"

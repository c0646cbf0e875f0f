#!/bin/sh
# Written by `gusset init`. Runs the Gusset in @ARCHIVE@, which installs all else by hash.
# To change its version, install the one that you want and run `gusset init --upgrade`.
set -eu

sha256=@SHA256@

root=$(CDPATH='' cd -P -- "$(dirname -- "$0")" && pwd)
archive=$root/@ARCHIVE@
GUSSET_CACHE=${GUSSET_CACHE:-${XDG_CACHE_HOME:-${HOME:-$(cd ~ && pwd)}/.cache}/gusset}
case $GUSSET_CACHE in /*) ;; *) GUSSET_CACHE=$PWD/$GUSSET_CACHE ;; esac
export GUSSET_CACHE
package=$GUSSET_CACHE/v1/runtimes/gusset-$sha256/gusset

fail() { echo "$0: $*" >&2; exit 1; }
# The store gives each file a time in the year 2000, which any write undoes.
written=$(find "$package" -type f -newermt 2001-01-01 ! -name '*.pyc' 2>/dev/null) || true
if [ ! -d "$package" ] || [ -n "$written" ]; then
  [ "$(uname -s)" = Linux ] || fail "Gusset runs on Linux. Use a container or virtual machine."
  [ -f "$archive" ] || fail "$archive is missing. Restore it from git, or commit it."
  [ "$(sha256sum <"$archive")" = "$sha256  -" ] ||
    fail "$archive is not the one that this launcher pins. Restore both from git."
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null ||
    fail "the first run needs python3, 3.9 or later, on PATH. Install it."
  python3 -IB "$archive" "$sha256"
fi
# `gusset cache gc` spares a runtime that was used lately.
touch -c "${package%/*}" 2>/dev/null || true
. "$package/launcher/@COMMAND@.sh"

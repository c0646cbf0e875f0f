#!/usr/bin/env -S /bin/sh #
# Written by `gusset init`. Runs the Gusset in @ARCHIVE@, which installs all else by hash.
# To change its version, install the one that you want and run `gusset init --upgrade`.
# If git gave this file CRLF line ends, `cr` gets a carriage return, and each final # hides one.
cr=
[ -z "$cr" ] || exec /bin/sh -c "$(tr -d '\r' <"$0")" "$0" "$@" #
set -eu

sha256=@SHA256@

root=$(CDPATH='' cd -P -- "$(dirname -- "$0")" && pwd)
archive=$root/@ARCHIVE@
GUSSET_CACHE=${GUSSET_CACHE:-${XDG_CACHE_HOME:-${HOME:-$(cd ~ && pwd)}/.cache}/gusset}
case $GUSSET_CACHE in /*) ;; *) GUSSET_CACHE=$PWD/$GUSSET_CACHE ;; esac
export GUSSET_CACHE
package=$GUSSET_CACHE/v1/runtimes/gusset-$sha256/gusset

fail() { echo "$0: $*" >&2; exit 1; }
# If the files' sizes or times have changed, the archive checks them, and unpacks itself if need be.
fingerprint() { find "$package" -type f ! -name '*.pyc' -printf '%s %T@\n' 2>/dev/null | cksum; }
seen=${package%/*}/.gusset-fingerprint
if [ "$(fingerprint)" != "$(cat "$seen" 2>/dev/null)" ]; then
  [ "$(uname -s)" = Linux ] || fail "Gusset runs on Linux. Use a container or virtual machine."
  [ -f "$archive" ] || fail "$archive is missing. Restore it from git, or commit it."
  [ "$(sha256sum <"$archive")" = "$sha256  -" ] ||
    fail "$archive is not the one that this launcher pins. Restore both from git."
  python3 -Ic 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null ||
    fail "the first run needs python3, 3.9 or later, on PATH. Install it."
  python3 -IB "$archive" "$sha256"
  { fingerprint >"$seen"; } 2>/dev/null || true
fi
# `gusset cache gc` spares a runtime that was used lately.
touch -c "${package%/*}" 2>/dev/null || true
. "$package/launcher/@COMMAND@.sh"

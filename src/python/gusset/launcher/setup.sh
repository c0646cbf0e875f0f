# Sourced with `root` and `package` set. Installs the runtime if it is missing or damaged.

launcher=$package/launcher
# Keep this in step with `home` in model/stacks/own_locks.py.
locks=$package/3rdparty/locks
[ -d "$locks" ] || locks=$package/../../../3rdparty/locks

system=$(uname -sm)
if [ "$system" != "Linux x86_64" ] && [ "$system" != "Linux aarch64" ]; then
  echo "$0: Gusset runs on Linux on amd64 or arm64, not on $system. Use a container or virtual machine." >&2
  exit 1
fi

GUSSET_CACHE=${GUSSET_CACHE:-${XDG_CACHE_HOME:-${HOME:-$(cd ~ && pwd)}/.cache}/gusset}
case $GUSSET_CACHE in /*) ;; *) GUSSET_CACHE=$PWD/$GUSSET_CACHE ;; esac
# Machines of both kinds may share a home directory, and so a store.
name=$(echo "$system" | cat - "$locks"/pants/* "$locks"/gusset/* "$launcher/install.py" \
  "$package/model/stacks/own_locks.py" 2>/dev/null | sha256sum)
name=${name%% *}
# A repository that has a Pants of its own needs none from Gusset.
parts=gusset
if [ ! -f "$root/pants.toml" ] || grep -qs launcher/pants.sh "$root/pants"; then
  parts="gusset pants"
else
  name=$name-gusset
fi
GUSSET_RUNTIME=$GUSSET_CACHE/v1/runtimes/$name
export GUSSET_CACHE GUSSET_RUNTIME

programs=
[ "$parts" = gusset ] || programs="client server"
# Sums up the sizes and times of the files of one environment and its interpreter.
fingerprint() (
  cd "$GUSSET_RUNTIME" && [ -x "$1/bin/python" ] &&
    find $programs "$1/" "pythons/$1/bin" "pythons/$1/lib" -type f -printf '%s %T@\n' |
    cksum
) 2>/dev/null
unchanged() {
  { read -r seen <"$GUSSET_RUNTIME/.gusset-$1"; } 2>/dev/null && [ "$seen" = "$(fingerprint "$1")" ]
}
# The slower, exact check. The sum also changes when a copy of the store reorders its files.
intact() (
  cd "$GUSSET_RUNTIME" 2>/dev/null && [ -x gusset/bin/python ] &&
    python3 -IB "$package/store/integrity.py" . $parts pythons/*
)
# A living daemon has read what it needs of Pants.
daemon_lives() {
  for file in "$root"/.pids/*/pantsd/pid; do
    read -r pid <"$file" || true
    [ -x "$GUSSET_RUNTIME/pants/bin/python" ] && [ -d "/proc/${pid:-none}" ] && return
  done 2>/dev/null
}

if ! { unchanged gusset && { [ "$parts" = gusset ] || daemon_lives || unchanged pants; }; }; then
  if ! python3 -Ic 'import ssl, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
    echo "$0: the first run needs python3, 3.9 or later, on PATH. Install it." >&2
    exit 1
  fi
  intact || python3 -IB "$package/bootstrap.py" "$locks/gusset" "$GUSSET_RUNTIME"
  for part in $parts; do
    { fingerprint $part >"$GUSSET_RUNTIME/.gusset-$part"; } 2>/dev/null || true
  done
fi
# `gusset cache gc` spares a runtime that was used lately.
touch -c "$GUSSET_RUNTIME" 2>/dev/null || true

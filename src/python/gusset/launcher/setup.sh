# Sourced with `root` and `package` set. Installs the runtime if it is missing or damaged.

launcher=$package/launcher
# Keep this in step with `home` in stacks/own_locks.py.
locks=$package/3rdparty/locks
[ -d "$locks" ] || locks=$package/../../../3rdparty/locks

if [ "$(uname -s)" != Linux ]; then
  echo "$0: Gusset runs on Linux. Use a Linux container or virtual machine." >&2
  exit 1
fi

GUSSET_CACHE=${GUSSET_CACHE:-${XDG_CACHE_HOME:-${HOME:-$(cd ~ && pwd)}/.cache}/gusset}
case $GUSSET_CACHE in /*) ;; *) GUSSET_CACHE=$PWD/$GUSSET_CACHE ;; esac
name=$(cat "$locks"/pants/* "$locks"/gusset/* "$launcher/install.py" "$launcher/runtime.py" \
  2>/dev/null | sha256sum)
name=${name%% *}
GUSSET_RUNTIME=$GUSSET_CACHE/v1/runtimes/$name
export GUSSET_CACHE GUSSET_RUNTIME

# A glance at the files of one environment and its interpreter. The installer looks more closely.
glance() (
  cd "$GUSSET_RUNTIME" && [ -x "$1/bin/python" ] &&
    find client server pins.json "$1/" "pythons/$1/bin" "pythons/$1/lib" -type f -printf '%s %T@\n' |
    cksum
) 2>/dev/null
unchanged() {
  { read -r seen <"$GUSSET_RUNTIME/.gusset-$1"; } 2>/dev/null && [ "$seen" = "$(glance "$1")" ]
}
# A living daemon has read what it needs of Pants.
daemon_lives() {
  for file in "$root"/.pids/*/pantsd/pid; do
    read -r pid <"$file" || true
    [ -x "$GUSSET_RUNTIME/pants/bin/python" ] && [ -d "/proc/${pid:-none}" ] && return
  done 2>/dev/null
}

if ! { unchanged gusset && { daemon_lives || unchanged pants; }; }; then
  if ! python3 -Ic 'import ssl, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
    echo "$0: the first run needs python3, 3.9 or later, on PATH. Install it." >&2
    exit 1
  fi
  python3 -IB "$launcher/install.py" "$name"
  for part in gusset pants; do
    { glance $part >"$GUSSET_RUNTIME/.gusset-$part"; } 2>/dev/null || true
  done
fi
# `gusset cache gc` spares a runtime that was used lately.
touch -c "$GUSSET_RUNTIME" 2>/dev/null || true

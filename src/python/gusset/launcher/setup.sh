# Sourced with `package` set to Gusset's directory. Installs the runtime if it is missing.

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

if [ ! -x "$GUSSET_RUNTIME/pants/bin/python" ] || [ ! -x "$GUSSET_RUNTIME/gusset/bin/python" ]; then
  if ! python3 -c 'import ssl, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
    echo "$0: the first run needs python3, 3.9 or later, on PATH. Install it." >&2
    exit 1
  fi
  python3 -IB "$launcher/install.py" "$name"
fi
# `gusset cache gc` spares a runtime that was used lately.
touch -c "$GUSSET_RUNTIME" 2>/dev/null || true

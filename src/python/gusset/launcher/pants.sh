# Sourced by ./pants, with `root` and `package` set.
. "$package/launcher/setup.sh"

if [ ! -w "$GUSSET_CACHE/v1" ]; then
  echo "$0: the store at $GUSSET_CACHE is read-only. Make it writable, or point GUSSET_CACHE at a" \
    "directory that you can write to." >&2
  exit 1
fi

case $PWD/ in "$root"/*) ;; *) cd "$root" ;; esac

start_pants() {
  # Pants restarts its daemon when this option changes. Its own watch on files can miss an edit, and
  # a daemon that kept old code would put that code's results in the cache.
  code=$(cat "$package"/*.py "$package"/*/*.py "$package"/*/*/*.py | sha256sum)
  export PANTS_PANTSD_INVALIDATION_GLOBS="+['gusset-$name-${code%% *}']"

  # The files in remote-cache/ read this, and Pants would end in a traceback if it were unset.
  export REMOTE_CACHE_TOKEN="${REMOTE_CACHE_TOKEN-}"

  # Pants's interpreter must see none of the user's Python, and insists on UTF-8.
  unset PYTHONHOME PYTHONPATH PYTHONPLATLIBDIR PYTHONOPTIMIZE PYTHONWARNINGS PYTHONINSPECT \
    PYTHONIOENCODING PYTHONPYCACHEPREFIX
  export PYTHONUTF8=1 NO_SCIE_WARNING=1 GUSSET_START_PANTS="$launcher/start_pants.py"
  # The native client runs this when no daemon is up yet.
  export _PANTS_SERVER_EXE="$GUSSET_RUNTIME/server"
  exec "$GUSSET_RUNTIME/client" "$@"
}

asks_for_python() {
  goal=
  for argument; do
    case $goal:$argument in
      *:--) break ;;
      *:repl | run:*.py | run:*.py[:@]*) return ;;
      *:run) goal=run ;;
    esac
  done
  false
}

unset GUSSET_HANDOVER
asks_for_python "$@" || start_pants "$@"

# Pants only prepares the program, and leaves a script that starts it in this nameless file. The
# program then takes this process's place, with its terminal and signals, and the daemon is free.
handover=$(mktemp)
exec 9<"$handover"
rm "$handover"
(
  export GUSSET_HANDOVER="/proc/$$/fd"
  [ -t 0 ] || exec </dev/null # Pants would read it to its end.
  start_pants "$@" 9<&-
)
[ -s /proc/self/fd/9 ] || exit 0
cd "$root"
exec /bin/sh /proc/self/fd/9

# Sourced by ./pants, with `root` and `package` set.
. "$package/launcher/setup.sh"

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
case $PWD/ in "$root"/*) ;; *) cd "$root" ;; esac
exec "$GUSSET_RUNTIME/client" "$@"

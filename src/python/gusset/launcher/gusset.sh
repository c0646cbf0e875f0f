# Sourced by ./gusset, with `root` and `package` set.
. "$package/launcher/setup.sh"

exec "$GUSSET_RUNTIME/gusset/bin/python" -IB -X utf8 "$package/cli/main.py" "$root" "$@"

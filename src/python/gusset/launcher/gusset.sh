# Sourced by ./gusset, with `root` and `package` set.
if [ "${1:-}" = first-contact ]; then # It installs nothing.
  shift
  exec python3 -IB "$package/cli/first_contact.py" "$@"
fi
. "$package/launcher/setup.sh"

exec "$GUSSET_RUNTIME/gusset/bin/python" -IB -X utf8 "$package/cli/main.py" "$root" "$@"

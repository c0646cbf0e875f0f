# shellcheck shell=bash
# Installs the servers and tools that the tests and benchmarks run, on Debian or Ubuntu. Source it.

packages=(
  bubblewrap busybox-static docker-registry gcc g++ git git-lfs gpg gpg-agent gpgv libc6-dev
  openssl podman runc skopeo umoci
  containernetworking-plugins iproute2 munge slurm-client slurmctld slurmd
)
installed=$(dpkg-query -W -f='${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed || true)
if [ "$installed" -ne "${#packages[@]}" ]; then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
  # One unreachable third-party source must not stop the rest; the install fails if it matters.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi

# The tests start a Docker engine of their own. Unpacking it, rather than installing it, starts no
# service and leaves the machine's own client alone.
engine=${XDG_CACHE_HOME:-$HOME/.cache}/gusset-ci/docker
PATH=$PATH:/usr/sbin:$engine/usr/bin:$engine/usr/sbin
if ! command -v dockerd >/dev/null || ! command -v ctr >/dev/null; then
  rm -rf "$engine.new"
  mkdir -p "$engine.new"
  (
    cd "$engine.new"
    download() { apt-get download -qq -o APT::Sandbox::User="$(id -un)" docker.io containerd; }
    download || { apt-get update -qq && download; }
    for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done
  )
  rm -rf "$engine"
  mv "$engine.new" "$engine"
fi

# shellcheck shell=bash
# Puts Debian 13's Docker on PATH, whatever this Debian is. Older ones pull no zstd, and their
# BuildKit downloads the layers that it finds in a cache. Source it.

docker=${XDG_CACHE_HOME:-$HOME/.cache}/gusset-ci/docker-trixie
if [ ! -d "$docker" ]; then
  rm -rf "$docker.new"
  mkdir -p "$docker.new/lists/partial"
  (
    cd "$docker.new"
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources" -o Dir::Etc::SourceParts=-
      -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download containerd docker.io docker-buildx docker-cli
    for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done
    rm -r lists
  )
  mv "$docker.new" "$docker"
fi
PATH=$docker/usr/bin:$docker/usr/sbin:$docker/usr/libexec/docker/cli-plugins:$PATH

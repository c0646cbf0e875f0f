# Gusset's own check that it works on current Pants, under the standard launcher. Do not copy it.
name: Current Pants

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  backend:
    strategy:
      fail-fast: false
      matrix:
        pants: ["2.32.1", "2.33.0"]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: ./.github/actions/set-up
      - name: Make room, allow the sandbox, and install the tests' tools
        run: |
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
          . .ci/system_packages.sh
      - uses: pantsbuild/actions/init-pants@3243739034e4a4ab03f8a260e498eb6f5e57f3a7
        with: { get-pants-version: "0.13.2", named-caches-hash: disable }
        env:
          PANTS_VERSION: ${{ matrix.pants }}
          # It starts Pants in the checkout, and only ./pants finds the backend unaided.
          PANTS_PYTHONPATH: ${{ github.workspace }}/src/python
      # The tests change HOME, and pass few variables on.
      - name: Write a script that starts this Pants
        env:
          VERSION: ${{ matrix.pants }}
        run: |
          printf '#!/bin/bash\nPANTS_VERSION=%q SCIE_BASE=%q exec %q "$@"\n' \
            "$VERSION" "$HOME/.cache/nce" "$(command -v pants)" >"$RUNNER_TEMP/pants"
          chmod +x "$RUNNER_TEMP/pants"
      - name: The backend's tests and the guide
        run: |
          GUSSET_TEST_PANTS=$RUNNER_TEMP/pants \
            ./pants test tests/gusset/backend: tests/gusset/adoption/test_guide.py
      - name: The image has the same digest
        run: |
          ./pants package images:jax-cuda
          ours=$(jq -er .digest dist/images/jax-cuda.json)
          rm -r dist/images
          "$RUNNER_TEMP/pants" --pythonpath="$PWD/src/python" package images:jax-cuda
          test "$(jq -er .digest dist/images/jax-cuda.json)" = "$ours"

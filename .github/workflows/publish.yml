name: Publish

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      sources: { description: "Git sources to replace, as NAME=URL#REF, with spaces between" }
      base: { description: "A base image to build on, as [NAME=]REFERENCE" }

permissions:
  contents: read

concurrency: publish-${{ github.ref }}

jobs:
  tests:
    uses: ./.github/workflows/tests.yml
    with:
      sources: ${{ inputs.sources }}
      base: ${{ inputs.base }}
    secrets: inherit

  publish:
    needs: tests
    permissions: { contents: read, packages: write }
    runs-on: ${{ fromJSON(vars.BUILD_RUNNER || '"ubuntu-24.04"') }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: ./.github/actions/set-up
      # A hosted runner promises too little disk for a CUDA stack with its image, and forbids the sandbox.
      - if: runner.environment == 'github-hosted'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - env:
          SOURCES: ${{ inputs.sources }}
          BASE: ${{ inputs.base }}
          # What is not main as it is locked must not move `latest`.
          TRIAL: ${{ inputs.sources || inputs.base || github.ref != 'refs/heads/main' || '' }}
          REGISTRY: ${{ vars.REGISTRY || format('ghcr.io/{0}', github.repository) }}
          PANTS_GUSSET_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}
          DOCKER_CONFIG: ${{ runner.temp }}/docker
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || (!vars.REGISTRY && github.token) || '' }}
          HELPER: ${{ vars.REGISTRY_CREDENTIAL_HELPER }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          REMOTE_CACHE_TOKEN: ${{ secrets.REMOTE_CACHE_TOKEN }}
        run: |
          [ -z "$REMOTE_CACHE_TOKEN" ] || export PANTS_CONFIG_FILES="+['remote-cache/ci.toml']"
          export PANTS_GUSSET_REGISTRY=${REGISTRY,,}
          host=${PANTS_GUSSET_REGISTRY%%/*}
          if [ -n "$HELPER" ]; then # For registries whose passwords expire, such as ECR.
            mkdir -p "$DOCKER_CONFIG"
            # For this host alone: some helpers give their token for any, such as a base's.
            printf '{"credHelpers": {"%s": "%s"}}' "$host" "$HELPER" >"$DOCKER_CONFIG/config.json"
          else
            docker login "$host" "--username=$USERNAME" --password-stdin <<<"$PASSWORD"
          fi
          unset PASSWORD
          read -ra sources <<<"$SOURCES"
          tags='--gusset-image-tags=trial-{digest}'
          ./pants "${sources[@]/#/--gusset-source=}" ${BASE:+"--gusset-base=$BASE"} ${TRIAL:+"$tags"} \
            publish ::
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with: { pattern: results-*, merge-multiple: true, path: dist/results }
      - run: ./gusset report --lanes=dist/results/lanes.json
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with: { name: report, path: dist/report, overwrite: true }

name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      sources: { description: "Git sources to replace, as NAME=URL#REF, with spaces between" }
      base: { description: "A base image to build on, as [NAME=]REFERENCE" }

permissions:
  contents: read

concurrency: nightly

jobs:
  end-to-end:
    uses: ./.github/workflows/tests.yml
    with:
      nightly: true
      allow-not-run: true
      sources: ${{ inputs.sources }}
      base: ${{ inputs.base }}
    secrets: inherit

  # This job runs code that was released today, so it has no token that can write.
  bump:
    if: ${{ !inputs.sources && !inputs.base }}
    runs-on: ${{ fromJSON(vars.BUMP_RUNNER || vars.BUILD_RUNNER || '"ubuntu-24.04"') }}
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
          HF_TOKEN: ${{ secrets.HF_READ_TOKEN }}
          REMOTE_CACHE_TOKEN: ${{ secrets.REMOTE_CACHE_READ_TOKEN }}
          PANTS_GUSSET_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}
        run: |
          [ -z "$REMOTE_CACHE_TOKEN" ] || export PANTS_CONFIG_FILES="+['remote-cache/ci.toml']"
          export PANTS_REMOTE_CACHE_WRITE=false
          ./gusset bump --description=dist/bump/description.md
          cat dist/bump/description.md >>"$GITHUB_STEP_SUMMARY"
          git add --all
          git diff --cached --binary >dist/bump/locks.patch
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with: { name: bump, path: dist/bump, overwrite: true }

  propose:
    needs: bump
    runs-on: ubuntu-24.04
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with: { token: "${{ secrets.BUMP_TOKEN || github.token }}" }
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with: { name: bump, path: dist/bump }
      - env:
          GH_TOKEN: ${{ secrets.BUMP_TOKEN || github.token }}
        run: |
          [ -s dist/bump/locks.patch ] || exit 0
          git switch --create gusset/bump
          git apply --index --include='locks/*' --include='*/locks/*' --include='*uv.lock' \
            dist/bump/locks.patch
          git -c user.name=Gusset -c user.email=gusset@example.invalid commit -m "Bump the locks"
          git push --force origin gusset/bump
          verb=(create --head=gusset/bump)
          [ -z "$(gh pr list --head=gusset/bump --json=number --jq='.[]')" ] || verb=(edit gusset/bump)
          gh pr "${verb[@]}" --title="Bump the locks" --body-file=dist/bump/description.md || {
            echo "::error::The branch gusset/bump is pushed. To have its pull request opened, set the" \
              "secret BUMP_TOKEN, or allow Actions to create pull requests in the repository's settings."
            exit 1
          }

# What the other workflows call: choose the lanes, run them, and report. docs/reference/ci.md has more.
# Inputs reach the shell only through variables, so that none can become a command.
# A project may take its version from git's tags, so each job that builds one fetches the history.
# A cache's `key` is also a prefix, so each restore gets the newest that was saved.
name: Tests

on:
  workflow_call:
    inputs:
      changed-since: { type: string }
      targets: { type: string }
      nightly: { type: boolean }
      allow-not-run: { type: boolean }
      sources: { type: string }
      base: { type: string }
      image: { type: string }
    secrets:
      REMOTE_CACHE_TOKEN:
      HF_TOKEN:

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: ./.github/actions/set-up
      - uses: actions/cache/restore@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
        with: { path: dist/test-timings, key: gusset-timings- }
      # To select tests, Gusset builds the projects. In the sandbox, the remote cache has those builds.
      - run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - id: plan
        env:
          SINCE: ${{ inputs.changed-since }}
          TARGETS: ${{ inputs.targets }}
          NIGHTLY: ${{ inputs.nightly || '' }}
          IMAGE: ${{ inputs.image }}
          REMOTE_CACHE_TOKEN: ${{ secrets.REMOTE_CACHE_TOKEN }}
          PANTS_GUSSET_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}
        run: |
          [ -z "$REMOTE_CACHE_TOKEN" ] || export PANTS_CONFIG_FILES="+['remote-cache/ci.toml']"
          [ "$GITHUB_EVENT_NAME" != pull_request ] || export PANTS_REMOTE_CACHE_WRITE=false
          read -ra targets <<<"$TARGETS"
          ./gusset matrix --declared-runners "--changed-since=$SINCE" ${NIGHTLY:+--nightly} \
            ${IMAGE:+--with-image} -- "${targets[@]}" >"$RUNNER_TEMP/lanes.json"
          echo "matrix=$(cat "$RUNNER_TEMP/lanes.json")" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with: { name: results-lanes, path: "${{ runner.temp }}/lanes.json", overwrite: true }

  lane:
    name: ${{ matrix.name }}
    needs: plan
    if: fromJSON(needs.plan.outputs.matrix).include[0]
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: ./.github/actions/set-up
      - uses: actions/cache/restore@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
        with: { path: dist/test-timings, key: gusset-timings- }
      # A hosted runner promises too little disk for a CUDA stack with its image, and forbids the sandbox.
      - if: runner.environment == 'github-hosted'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.environment == 'github-hosted'
        uses: actions/cache/restore@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
        with:
          path: |
            ~/.cache/gusset/v1/compiled
            ~/.cache/gusset/v1/objects
          key: gusset-compiled-${{ matrix.name }}-
          restore-keys: gusset-compiled-
      - env:
          LANE: ${{ toJSON(matrix) }}
          SOURCES: ${{ inputs.sources }}
          BASE: ${{ inputs.base }}
          IMAGE: ${{ inputs.image }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          REMOTE_CACHE_TOKEN: ${{ secrets.REMOTE_CACHE_TOKEN }}
          PANTS_GUSSET_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}
        run: |
          [ -z "$REMOTE_CACHE_TOKEN" ] || export PANTS_CONFIG_FILES="+['remote-cache/ci.toml']"
          [ "$GITHUB_EVENT_NAME" != pull_request ] || export PANTS_REMOTE_CACHE_WRITE=false
          read -ra sources <<<"$SOURCES"
          ./gusset lane "$LANE" "${sources[@]/#/--gusset-source=}" \
            ${BASE:+"--gusset-base=$BASE"} ${IMAGE:+"--gusset-test-image=$IMAGE"}
      - if: always()
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with: { name: "results-${{ matrix.name }}-${{ github.run_attempt }}", path: dist/results }
      - if: ${{ !cancelled() && runner.environment == 'github-hosted' }}
        uses: actions/cache/save@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
        with:
          path: |
            ~/.cache/gusset/v1/compiled
            ~/.cache/gusset/v1/objects
          key: gusset-compiled-${{ matrix.name }}-${{ github.run_id }}-${{ github.run_attempt }}

  report:
    needs: [plan, lane]
    # Also when the plan failed or a lane was cancelled: GitHub counts a skipped job as a pass.
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with: { persist-credentials: false }
      - uses: ./.github/actions/set-up
      - uses: actions/cache/restore@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
        with: { path: dist/test-timings, key: gusset-timings- }
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with: { pattern: results-*, merge-multiple: true, path: results }
      - env:
          LENIENT: ${{ inputs.allow-not-run || '' }}
        run: ./gusset report results --lanes=results/lanes.json --check ${LENIENT:+--allow-not-run}
      - if: always()
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with: { name: report, path: dist/report, overwrite: true }
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
        with: { path: dist/test-timings, key: "gusset-timings-${{ github.run_id }}-${{ github.run_attempt }}" }

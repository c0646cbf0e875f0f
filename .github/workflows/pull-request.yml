name: Pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    uses: ./.github/workflows/tests.yml
    with:
      changed-since: ${{ github.event.pull_request.base.sha }}
      allow-not-run: true
    secrets:
      REMOTE_CACHE_TOKEN: ${{ secrets.REMOTE_CACHE_READ_TOKEN }}

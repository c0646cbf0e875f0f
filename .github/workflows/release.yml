name: Release tests

on:
  workflow_dispatch:
    inputs:
      image: { description: "The image to test, as REGISTRY/NAME:TAG or @DIGEST", required: true }
      targets:
        description: The tests to run in it, with spaces between
        default: tests/workloads:collectives tests/workloads:llama

permissions:
  contents: read

jobs:
  tests:
    uses: ./.github/workflows/tests.yml
    with:
      image: ${{ inputs.image }}
      targets: ${{ inputs.targets }}
      nightly: true
    secrets: inherit

# Keeps what ./pants installs for itself. A stack's wheels download about as fast as a cache would
# restore them, and the registry and the remote cache make most of them needless.
name: Set up Gusset
description: Restores Pants and Gusset's runtime on a hosted runner. Other runners keep their store.

runs:
  using: composite
  steps:
    - id: restore
      if: runner.environment == 'github-hosted'
      uses: actions/cache/restore@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
      with:
        key: gusset-${{ runner.arch }}-${{ hashFiles('pants', '3rdparty/locks/pants/*', '3rdparty/locks/gusset/*', 'src/python/gusset/launcher/install.py', 'src/python/gusset/model/stacks/own_locks.py') }}
        path: |
          ~/.cache/gusset/v1/*
          !~/.cache/gusset/v1/blobs
          !~/.cache/gusset/v1/wheels
    # Saved at once, before any stack is in the store and before any test has run.
    - if: runner.environment == 'github-hosted' && steps.restore.outputs.cache-hit != 'true'
      shell: bash
      run: ./gusset cache info
    - if: runner.environment == 'github-hosted' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
      with:
        key: ${{ steps.restore.outputs.cache-primary-key }}
        path: |
          ~/.cache/gusset/v1/*
          !~/.cache/gusset/v1/blobs
          !~/.cache/gusset/v1/wheels

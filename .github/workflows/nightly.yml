name: Nightly invariants

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Last night's report replaces the committed one, so that changes are those of one night.
      - uses: actions/cache/restore@v4
        with:
          path: reports/invariants.*
          key: invariants-${{ hashFiles('spec/fixloop_spec/schemas/invariants-*') }}-${{ github.run_id }}
          restore-keys: invariants-${{ hashFiles('spec/fixloop_spec/schemas/invariants-*') }}-
      - run: make nightly
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: reports/invariants.*
          key: invariants-${{ hashFiles('spec/fixloop_spec/schemas/invariants-*') }}-${{ github.run_id }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: invariants
          path: reports/invariants.*

name: CI

on:
  push:
    branches: [main]
  pull_request:
  # An advisory can appear with no change of ours.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The test of an upgrade takes the previous release's chart from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # The node needs root. sudo would replace PATH and HOME, by which cargo and micromamba are found.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  # The packaged CoreDNS is too old for the default wiring. This job has a current one, an etcd
  # with which the API server serves consistent reads from its cache, and the release's binary.
  current:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      COREDNS_VERSION: 1.14.7
      ETCD_VERSION: 3.5.21
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: sudo apt-get update
      - run: sudo apt-get install --yes --no-install-recommends bind9-dnsutils buildah iproute2 nftables prometheus
      - name: Download CoreDNS and etcd
        shell: bash
        run: |
          mkdir "$RUNNER_TEMP/bin"
          cd "$RUNNER_TEMP/bin"
          curl -fsSL "https://github.com/coredns/coredns/releases/download/v$COREDNS_VERSION/coredns_${COREDNS_VERSION}_linux_amd64.tgz" |
            tar -xz coredns
          etcd=etcd-v$ETCD_VERSION-linux-amd64
          curl -fsSL "https://github.com/etcd-io/etcd/releases/download/v$ETCD_VERSION/$etcd.tar.gz" |
            tar -xz --strip-components=1 "$etcd/etcd" "$etcd/etcdctl"
      - name: Build the release's binary
        run: |
          archive=$(scripts/release-binary)
          tar -xzf "$archive" -C "$RUNNER_TEMP" slicedns
      - name: Test
        run: >-
          sudo --preserve-env env "PATH=$RUNNER_TEMP/bin:$PATH" "HOME=$HOME"
          "COREDNS=$RUNNER_TEMP/bin/coredns" "SLICEDNS_STATIC=$RUNNER_TEMP/slicedns" scripts/test

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/check-dependencies advisories

# Posts the diff on a pull request, and rolls out on a merge. GitHub has never run this file: see README.md.
name: tidemark

on:
  pull_request:
    branches: [main]
  push:
    branches: [main]

env:
  TIDEMARK_ENDPOINT: ${{ vars.TIDEMARK_ENDPOINT }}
  TIDEMARK_PACKAGE: ${{ vars.TIDEMARK_PACKAGE }}

jobs:
  diff:
    # A pull request from a fork gets no ID token.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    # This image has helm and kustomize.
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    concurrency:
      group: diff-${{ github.ref }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Install
        run: npm install -g --install-links "${TIDEMARK_PACKAGE:?}"
      - name: Sign in
        run: tidemark login --oidc
      - name: Post the diff
        env:
          COMMENT_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        # Exit code 1 only means that there are differences.
        run: |
          code=0
          tidemark diff --config tidemark.yaml -o markdown > "$RUNNER_TEMP/diff.md" || code=$?
          node ci/comment.mjs shop "$RUNNER_TEMP/diff.md"
          test "$code" -le 1

  rollout:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    # A newer revision would cut in on the rollout before it.
    concurrency: rollout
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Install
        run: npm install -g --install-links "${TIDEMARK_PACKAGE:?}"
      - name: Sign in
        run: tidemark login --oidc
      - name: Roll out
        run: tidemark apply --config tidemark.yaml --wait-healthy

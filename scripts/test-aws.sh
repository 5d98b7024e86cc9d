#!/usr/bin/env bash
# Packages the stack and tests it, in a network namespace that has only loopback: DynamoDB Local binds every address,
# and nothing in there can reach AWS. Needs Linux, micromamba, java, ip and unshare. Arguments go to vitest.
# With --fetch, it only fetches its tools.
set -euo pipefail
cd "$(dirname "$0")/.."

conda_packages=(python=3.12 cfn-lint=1.46.0 moto=5.1.22 flask flask-cors jsonpath-ng kubernetes-helm=4.2.0)
# AWS publishes DynamoDB Local to npm inside this package.
dynamodb_package=amplify-dynamodb-simulator@2.9.30
versions=$(echo "${conda_packages[*]} $dynamodb_package" | sha256sum | cut -c1-12)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/aws-tools-$versions

install_tools() {
  [ -e "$tools/complete" ] && return
  command -v micromamba >/dev/null || { echo 'test:aws needs micromamba on PATH' >&2 && exit 1; }
  rm -rf "$tools" && mkdir -p "$tools"
  micromamba create --yes --quiet --prefix "$tools/env" --override-channels --channel conda-forge "${conda_packages[@]}"
  tar -xzf "$tools/$(npm pack --silent --pack-destination "$tools" $dynamodb_package)" -C "$tools" package/emulator
  touch "$tools/complete"
}

if [ "${1:-}" = --fetch ]; then
  install_tools
  exit
fi

if [ "${1:-}" != --isolated ]; then
  for program in java ip unshare; do
    command -v $program >/dev/null || { echo "test:aws needs $program on PATH" >&2 && exit 1; }
  done
  install_tools
  # Fetched now, while there is a network.
  node --input-type=module -e "import { findBinaries } from './lib/local/sandbox/binaries.ts';
    await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], console.error);"
  [ "$(id -u)" = 0 ] && isolate=--net || isolate='--net --map-root-user'
  exec unshare $isolate bash scripts/test-aws.sh --isolated "$@"
fi
shift
ip link set lo up

unset AWS_PROFILE AWS_SESSION_TOKEN
export AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
export AWS_ENDPOINT_URL=http://127.0.0.1:9
export PATH=$PATH:$tools/env/bin TIDEMARK_TEST_PYTHON=$tools/env/bin/python TIDEMARK_TEST_DYNAMODB_PORT=8000

# It writes a file of metadata into its working directory.
env --chdir="$tools/package/emulator" java -XX:TieredStopAtLevel=1 -Djava.library.path=DynamoDBLocal_lib \
  -jar DynamoDBLocal.jar -inMemory -sharedDb -disableTelemetry -port $TIDEMARK_TEST_DYNAMODB_PORT >/dev/null &
dynamodb=$!
trap 'kill $dynamodb' EXIT

npm run --silent package
for attempt in $(seq 120) none; do
  [ "$attempt" = none ] && echo 'DynamoDB Local did not start' >&2 && exit 1
  (: </dev/tcp/127.0.0.1/$TIDEMARK_TEST_DYNAMODB_PORT) 2>/dev/null && break || sleep 0.5
done
vitest run --config vitest.aws.config.ts "$@"

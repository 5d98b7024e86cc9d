# Posts the diff on a merge request, and rolls out on a merge. GitLab has never run this file: see README.md.
default:
  image: node:24
  id_tokens:
    TIDEMARK_ID_TOKEN:
      aud: $TIDEMARK_ENDPOINT
  before_script:
    - curl -fsSL https://get.helm.sh/helm-v4.2.0-linux-amd64.tar.gz | tar -xz -C /tmp
    - curl -fsSL -o /tmp/kubectl https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubectl
    - install /tmp/linux-amd64/helm /tmp/kubectl /usr/local/bin
    - npm install -g --install-links "${TIDEMARK_PACKAGE:?}"
    # The checkout may belong to another user, and git would then not name its commit.
    - git config --global --add safe.directory "$CI_PROJECT_DIR"

diff:
  rules:
    # A merge request from a fork matches no trust rule.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_PROJECT_ID
  interruptible: true
  script:
    - tidemark login --oidc
    # Exit code 1 only means that there are differences.
    - |
      code=0
      file=$(mktemp)
      tidemark diff --config tidemark.yaml -o markdown > "$file" || code=$?
      node ci/comment.mjs shop "$file"
      test "$code" -le 1

rollout:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == "main"
  # A newer revision would cut in on the rollout before it.
  resource_group: rollout
  # With an environment, GitLab can refuse a job that is older than the last deployment.
  environment: production
  script:
    - tidemark login --oidc
    - tidemark apply --config tidemark.yaml --wait-healthy

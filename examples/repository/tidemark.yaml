# What `tidemark apply --config tidemark.yaml` does. Paths are relative to this file.
bundle: shop
namespace: shop
sources:
  - kustomize: overlays/prod
  - chart: ./charts/cache
    values: [cache.yaml]
prune: true

# Every cluster with one of these labels gets the bundle, and prod gets a revision only once the canary is healthy.
clusterSelector: env in (canary, prod)
stages: [env=canary, env=prod]
healthTimeout: 5m
rollbackOnFailure: true

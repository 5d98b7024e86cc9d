// Fetches the Kubernetes programs into the cache, as the tests would when they first need them.
import { findBinaries, findControllerManager } from '../lib/local/sandbox/binaries.ts';

await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], console.error);
await findControllerManager(console.error);

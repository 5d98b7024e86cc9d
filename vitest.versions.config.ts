import { defineConfig } from 'vitest/config';
import { common } from './vitest.config.ts';

// `npm run test:versions` runs these once for each release of Kubernetes. They are the tests whose results depend most
// on what the API server does: recording, exact reads, patching and bundles.
export default defineConfig({
  test: {
    ...common,
    include: [
      'test/versions/*.test.ts',
      'test/forwarder/faults.test.ts',
      'test/api/kube/{breaks,differential,protocol,tables}.test.ts',
      'test/apply/*.test.ts',
      'test/reconcile/{cascades,deletions,pruning}.test.ts',
      'test/cli/bundles/stack.test.ts',
      'test/e2e/main-job.test.ts',
    ],
    maxWorkers: 1,
  },
});

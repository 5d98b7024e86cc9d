import { defineConfig } from 'vitest/config';
import { SlowestFirst } from './test/support/slowest-first.ts';
import { common } from './vitest.config.ts';

// The tests of everything that reaches a cluster, a second time, with each request carried by the relay.
export default defineConfig({
  test: {
    ...common,
    env: { ...common.env, TIDEMARK_TEST_RELAY: '1' },
    include: ['test/{reconcile,rollouts,stamps,cli/bundles}/**/*.test.ts', 'test/e2e/controllers.test.ts'],
    sequence: { sequencer: SlowestFirst },
  },
});

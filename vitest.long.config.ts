import { defineConfig } from 'vitest/config';
import { SlowestFirst } from './test/support/slowest-first.ts';
import { common, LONG_FILES } from './vitest.config.ts';

// The test of compatibility needs the repository's history, and that of clients fetches more programs.
const include = [...LONG_FILES, 'test/compatibility/**/*.test.ts', 'test/clients/**/*.test.ts'];
/** These run a second time through the relay. `npm run test:relay` does that with all of their kind. */
const RELAYED = [
  'test/stamps/stamp.test.ts',
  'test/reconcile/{cascades,revisions}.test.ts',
  'test/cli/bundles/fleet.test.ts',
];
const { globalSetup, maxWorkers, ...inProject } = common;

export default defineConfig({
  test: {
    globalSetup,
    maxWorkers,
    sequence: { sequencer: SlowestFirst },
    projects: [
      { test: { ...inProject, name: 'long', include } },
      { test: { ...inProject, name: 'relayed', include: RELAYED, env: { ...common.env, TIDEMARK_TEST_RELAY: '1' } } },
    ],
  },
});

import { defineConfig } from 'vitest/config';
import { SlowestFirst } from './test/support/slowest-first.ts';
import { common, LONG_FILES } from './vitest.config.ts';

// The test of compatibility needs the repository's history, and that of clients fetches more programs.
export default defineConfig({
  test: {
    ...common,
    include: [...LONG_FILES, 'test/compatibility/**/*.test.ts', 'test/clients/**/*.test.ts'],
    sequence: { sequencer: SlowestFirst },
  },
});

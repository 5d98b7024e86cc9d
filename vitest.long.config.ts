import { defineConfig } from 'vitest/config';
import { common } from './vitest.config.ts';

// These take a minute or more each. The second needs the repository's history, and the third fetches more programs.
export default defineConfig({
  test: {
    ...common,
    include: ['test/soak/**/*.test.ts', 'test/compatibility/**/*.test.ts', 'test/clients/**/*.test.ts'],
  },
});

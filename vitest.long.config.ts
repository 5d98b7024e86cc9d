import { defineConfig } from 'vitest/config';
import base from './vitest.config.ts';

// These take a minute or more each. The second needs the repository's history, and the third fetches more programs.
export default defineConfig({
  test: {
    ...base.test,
    include: ['test/soak/**/*.test.ts', 'test/compatibility/**/*.test.ts', 'test/clients/**/*.test.ts'],
    exclude: [],
  },
});

import { defineConfig } from 'vitest/config';
import base from './vitest.config.ts';

// These take a minute or more each, and the second needs the repository's history.
export default defineConfig({
  test: { ...base.test, include: ['test/soak/**/*.test.ts', 'test/compatibility/**/*.test.ts'], exclude: [] },
});

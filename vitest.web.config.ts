import { defineConfig } from 'vitest/config';
import { common } from './vitest.config.ts';

// These need Chromium, on the PATH or named by CHROMIUM.
export default defineConfig({
  test: {
    ...common,
    include: ['test/web/**/*.test.ts'],
    expect: { poll: { timeout: 60_000 } },
  },
});

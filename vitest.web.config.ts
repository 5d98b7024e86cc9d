import { defineConfig } from 'vitest/config';
import { common } from './vitest.config.ts';

// These need Chromium and Firefox, on the PATH or named by CHROMIUM and FIREFOX.
export default defineConfig({
  test: {
    ...common,
    include: ['test/web/**/*.test.ts'],
    expect: { poll: { timeout: 60_000 } },
  },
});

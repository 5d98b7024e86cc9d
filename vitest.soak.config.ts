import { defineConfig } from 'vitest/config';
import { common } from './vitest.config.ts';

// A short soak, and a planted fault for each of its checkers.
export default defineConfig({ test: { ...common, include: ['test/soak/**/*.test.ts'] } });

import { defineConfig } from 'vitest/config';
import { common } from './vitest.config.ts';

// `npm run test:aws` packages the stack and starts DynamoDB Local, on which the store's tests run a second time.
export default defineConfig({
  test: {
    ...common,
    include: ['test/aws/**/*.test.ts', 'test/store/**/*.test.ts', 'test/history/log.test.ts'],
  },
});

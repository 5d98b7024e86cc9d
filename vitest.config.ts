import { join } from 'node:path';
import { defineConfig } from 'vitest/config';

// Every test file and every run of the command would otherwise compile the same libraries again.
process.env['NODE_COMPILE_CACHE'] ??= join(import.meta.dirname, 'node_modules/.cache/compiled');

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These need more tools or more time, and have a configuration each.
    exclude: ['test/{aws,web,soak,compatibility,clients,versions}/**'],
    globalSetup: ['test/support/global-setup.ts'],
    // Enough to keep two cores busy, since some tests mostly wait.
    maxWorkers: 3,
    // The tests make much short-lived garbage, which a larger young generation collects more cheaply.
    execArgv: ['--max-semi-space-size=64'],
    // Tests start real servers, and poll for states rather than time them.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // Without these the AWS SDK looks for real credentials, and asks the instance metadata address.
    env: {
      AWS_ACCESS_KEY_ID: 'dummy',
      AWS_SECRET_ACCESS_KEY: 'dummy',
      AWS_REGION: 'us-east-1',
      AWS_EC2_METADATA_DISABLED: 'true',
    },
  },
});

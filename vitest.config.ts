import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineConfig, type TestUserConfig } from 'vitest/config';
import { SlowestFirst } from './test/support/slowest-first.ts';

// Every worker and every run of the command would otherwise compile the same libraries again.
process.env['NODE_COMPILE_CACHE'] ??= join(import.meta.dirname, 'node_modules/.cache/compiled');
// Node parses these certificates at each start, and no test connects to a server that they vouch for.
delete process.env['NODE_EXTRA_CA_CERTS'];

/** What every suite has in common. */
export const common = {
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
} satisfies TestUserConfig;

// These need more tools or more time, and have a configuration each.
const OTHER_SUITES = 'test/{aws,web,soak,compatibility,clients,versions}/**';
/** The slowest files, which `npm run test:long` runs. */
export const LONG_FILES = [
  'forwarder/faults',
  'api/kube/{breaks,differential}',
  'audit/real',
  'changes/{incident,model}',
  'history/{model,purge,reads}',
  'e2e/{demo,pack,purge,redaction,repository}',
  'cli/clusters/add',
  'cli/manifests/long-documents',
  'notify/product',
  'relay/{exchange,isolated}',
  'local/sandbox/{server,test-support}',
].map((name) => `test/${name}.test.ts`);
const ALL = 'test/**/*.test.ts';

/** A file needs a worker of its own if it replaces a module or the steady clock, or must find the cache of schemas empty. */
const NEEDS_OWN_WORKER = /vi\.(mock|doMock|resetModules)\(|spyOn\(performance|\/openapi\/v3/;
const isolated = globSync(ALL, { cwd: import.meta.dirname }).filter((file) =>
  NEEDS_OWN_WORKER.test(readFileSync(join(import.meta.dirname, file), 'utf8')),
);

const { globalSetup, maxWorkers, ...inProject } = common;

export default defineConfig({
  test: {
    globalSetup,
    maxWorkers,
    sequence: { sequencer: SlowestFirst },
    projects: [
      { test: { ...inProject, name: 'isolated', include: isolated, exclude: [OTHER_SUITES, ...LONG_FILES] } },
      // A new worker spends seconds on loading the AWS SDK and dynalite, and many more before they run at full speed.
      {
        test: {
          ...inProject,
          name: 'shared',
          include: [ALL],
          exclude: [OTHER_SUITES, ...LONG_FILES, ...isolated],
          isolate: false,
          setupFiles: ['test/support/leave-no-trace.ts'],
        },
      },
    ],
  },
});

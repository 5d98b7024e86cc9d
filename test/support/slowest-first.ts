import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** These take longest, much of it in waiting. One that started late would run on alone, beside an idle core. */
const SLOWEST = [
  'forwarder/faults',
  'api/kube/breaks',
  'changes/incident',
  'audit/real',
  'notify/product',
  'e2e/redaction',
  'relay/exchange',
  'cli/bundles/commands',
  'cli/bundles/guards',
  'api/kube/differential',
  'e2e/main-job',
  'auth/canary',
  'reconcile/deletions',
  'reconcile/pruning',
  'reconcile/order',
  'cli/clusters/forward',
  'e2e/pack',
  'e2e/demo',
  'e2e/controllers',
  'history/model',
  'rollouts/stages',
  'rollouts/waves',
  'local/sandbox/server',
  'e2e/repository',
  'compatibility/release',
  'e2e/mistakes',
  'api/kube/clients',
  'cli/bundles/stack',
  'cli/bundles/fleet',
  'apply/product',
  'kube/discovery',
  'local/sandbox/without-controllers',
];

/** vitest knows how long a file takes only from an earlier run, and a fresh clone has had none. */
export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId, project }: TestSpecification) => {
      // A shared worker ends when the next file needs one of its own, so those files must not come in between.
      if (project.name === 'isolated') return -1;
      const index = SLOWEST.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
      return index === -1 ? SLOWEST.length : index;
    };
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

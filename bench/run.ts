// Prints the tables of docs/performance.md. It wants Linux and a machine with nothing else to do.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Argument, program } from 'commander';
import { buildCli } from '../scripts/build-cli.ts';
import { audit } from './audit.ts';
import { changes } from './changes.ts';
import { chart } from './chart.ts';
import { cost } from './cost.ts';
import { firstApply } from './first-apply.ts';
import { fleet } from './fleet.ts';
import { history } from './history.ts';
import { imports } from './imports.ts';
import { notify } from './notify.ts';
import { patches } from './patches.ts';
import { relay } from './relay.ts';
import { repair } from './repair.ts';
import { rollout } from './rollout.ts';
import { small } from './small.ts';
import { HEADER, lineOf, progress, type Report } from './support/report.ts';
import { Scope } from './support/scope.ts';

type Group = (scope: Scope, report: Report, kubePrometheus: string | undefined) => Promise<void>;

const GROUPS: Record<string, Group> = {
  repair,
  patches,
  apply: async (_scope, report, manifests) =>
    manifests === undefined ? progress('not run: it needs --kube-prometheus') : firstApply(manifests, report),
  chart,
  rollout,
  relay,
  notify,
  imports,
  small,
  history,
  changes,
  cost,
  audit,
  fleet,
};

process.setMaxListeners(50);
// Child processes are stopped by exit handlers, which a signal alone would not run.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
delete process.env['AWS_PROFILE'];
delete process.env['AWS_SESSION_TOKEN'];
Object.assign(process.env, {
  AWS_ACCESS_KEY_ID: 'dummy',
  AWS_SECRET_ACCESS_KEY: 'dummy',
  AWS_REGION: 'us-east-1',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
  AWS_EC2_METADATA_DISABLED: 'true',
});

await program
  .name('npm run bench --')
  .addArgument(new Argument('[groups...]', 'default: all').choices(Object.keys(GROUPS)))
  .option('--kube-prometheus <folder>', 'the folder `manifests` of a checkout of prometheus-operator/kube-prometheus')
  .action(async (named: string[], { kubePrometheus }: { kubePrometheus?: string }) => {
    if (kubePrometheus === undefined ? named.includes('apply') : !existsSync(join(kubePrometheus, 'setup'))) {
      program.error(
        'error: --kube-prometheus must name the folder `manifests` of kube-prometheus, which holds `setup`',
      );
    }
    await buildCli();
    console.log(HEADER);
    for (const [name, group] of Object.entries(GROUPS)) {
      if (named.length > 0 && !named.includes(name)) continue;
      progress(name);
      await Scope.run((scope) => group(scope, (row) => console.log(lineOf(row)), kubePrometheus));
    }
  })
  .parseAsync();

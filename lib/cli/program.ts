// The `tidemark` command. Each folder holds one command or a group of them, except `hooks`, which runs before every
// command, and `manifests`, which reads files. Commands use the HTTP API, with types from lib/contract. Those that run
// server code or the AWS SDK (`up`, `forward`, `cluster add`, `--with-aws`) load it with `import()` in their action,
// so that the other commands start quickly.
import { Command } from 'commander';
import { addAccessCommands } from './access/commands.ts';
import { addAdoptCommand } from './adopt/command.ts';
import { addBundleCommands } from './bundles/commands.ts';
import { addClusterCommands } from './clusters/commands.ts';
import { addDoctorCommand } from './doctor/command.ts';
import { addForwardCommand } from './forward/command.ts';
import { passChartVersion } from './pre-action/chart-version.ts';
import { resolveContextNames } from './pre-action/context-names.ts';
import { guardRepeatedFlags } from './pre-action/repeated-flags.ts';
import { addInvestigationCommands } from './investigate/commands.ts';
import { addKubectlCommands } from './investigate/kubectl.ts';
import { addNotifyCommands } from './notify/commands.ts';
import { examples } from './options.ts';
import { addStampCommands } from './stamps/commands.ts';
import { addUiCommand } from './ui/command.ts';
import { addUpCommand } from './up/command.ts';

import manifest from '../../package.json' with { type: 'json' };

export function createProgram(): Command {
  const program = new Command('tidemark')
    .description('Keeps Kubernetes clusters at their desired state, and remembers every state they were in.')
    .version(manifest.version)
    .option('--endpoint <url>', "Tidemark's URL (or TIDEMARK_ENDPOINT; default: from the file in TIDEMARK_CONFIG)")
    .option('--token <token>', 'a bearer token (or TIDEMARK_TOKEN)')
    .option('--ca-file <file>', "a certificate to trust for Tidemark's URL (or TIDEMARK_CA_FILE)")
    .addHelpText('after', examples('tidemark up --sandbox', 'tidemark apply shop -f manifests/ --wait'))
    .hook('preAction', (_, command) => resolveContextNames(command))
    .exitOverride();
  addUpCommand(program);
  addForwardCommand(program);
  addBundleCommands(program);
  addAdoptCommand(program);
  addKubectlCommands(program);
  addInvestigationCommands(program);
  addUiCommand(program);
  addStampCommands(program);
  addNotifyCommands(program);
  addClusterCommands(program);
  addAccessCommands(program);
  addDoctorCommand(program);
  passChartVersion(program);
  guardRepeatedFlags(program);
  return program;
}

import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import type { Promoted, PromoteRequest } from '../../contract/rollouts.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption } from '../options.ts';
import { print, report } from '../output.ts';
import { revisionNumber } from './guards.ts';
import { waitHealthyOption } from './rollout-flags.ts';
import { describePhase } from './rollout-text.ts';
import { reportWatch } from './wait-healthy.ts';
import { timeoutOption, waitFlagsOf, type WaitFlags } from './wait.ts';
import { findRevision } from './watch.ts';

export function addPromoteCommand(program: Command): void {
  program
    .command('promote')
    .description("go on to the next stage of a bundle's rollout now, if this one is healthy")
    .argument('<bundle>', "the bundle's name")
    .option('--if-revision <number>', 'refuse unless this is the current revision', revisionNumber('--if-revision'))
    .option('--if-stage <number>', 'refuse unless the rollout is at this stage', stageNumber)
    .addOption(waitHealthyOption())
    .addOption(timeoutOption(true))
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark promote shop --wait-healthy'))
    .action(async (bundle: string, flags: WaitFlags & PromoteRequest, command: Command) => {
      const api = apiOf(command);
      const { ifRevision, ifStage } = flags;
      const reply = await api.send<Promoted>('POST', route`/v1/bundles/${bundle}/promote`, { ifRevision, ifStage });
      const { revision: number, stages, stage, phase } = reply.rollout;
      const who = phase === 'Progressing' ? `: ${stages[stage - 1]?.clusters.join(', ')}` : '';
      if (flags.output === 'text') {
        print(`${bundle}: promoted. The rollout of revision ${number} ${describePhase(reply.rollout)}${who}`);
      }
      if (!flags.waitHealthy) return report(flags, { ...reply, revision: number }, () => undefined);
      const revision = await findRevision(api, bundle, number);
      if (revision === undefined) throw new StatusError(`revision ${number} was promoted, and cannot be read`);
      await reportWatch(api, waitFlagsOf(command), { revision, reply });
    });
}

function stageNumber(text: string): number {
  if (/^[1-9]\d?$/.test(text)) return Number(text);
  throw new StatusError('--if-stage takes the number of a stage, counted from 1: see "tidemark status"');
}

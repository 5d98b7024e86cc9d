import type { Command } from 'commander';
import { oneLine } from '../../common/text.ts';
import { rfc3339 } from '../../common/time.ts';
import type { RevisionInfo, RevisionPage } from '../../contract/bundles.ts';
import { describeCommit } from '../../contract/git.ts';
import { describeRanges, type RevisionRanges } from '../../contract/revision-ranges.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption } from '../options.ts';
import { note, print, printTable, report, type OutputFlags } from '../output.ts';
import { failureLines } from './failure-text.ts';
import { printAll } from './lines.ts';
import { describeOutcome } from './rollout-text.ts';
import { describeTarget } from './status.ts';

export function addRevisionsCommand(program: Command): void {
  program
    .command('revisions')
    .description("list a bundle's revisions, newest first")
    .argument('<bundle>', "the bundle's name")
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark revisions shop'))
    .action(async (bundle: string, flags: OutputFlags, command: Command) => {
      const api = apiOf(command);
      const revisions: RevisionInfo[] = [];
      let before: string | undefined;
      let deleted: RevisionRanges | undefined;
      do {
        const page = await api.get<RevisionPage>(route`/v1/bundles/${bundle}/revisions`, { before });
        revisions.push(...page.revisions);
        deleted = page.deleted;
        before = page.next?.toString();
      } while (before !== undefined);
      report(flags, { bundle, revisions, deleted }, () => {
        printRevisions(revisions);
        if (deleted !== undefined) note(`--revision-history-limit has deleted ${describeRanges(deleted)}.`);
      });
    });
}

/** `revisions` are newest first. */
export function printRevisions(revisions: readonly RevisionInfo[]): void {
  const header = ['REVISION', 'TIME', 'BY', 'ACTION', 'OBJECTS', 'CLUSTERS'];
  const hasCommits = revisions.some(({ git }) => git !== undefined);
  if (hasCommits) header.push('COMMIT');
  const hasMessages = revisions.some(({ message }) => message !== undefined);
  if (hasMessages) header.push('MESSAGE');
  if (revisions.some(({ rollout }) => rollout !== undefined)) header.push('ROLLOUT');
  const rows = revisions.map((one, i) => [
    ...revisionRow(one),
    ...(hasCommits ? [one.git ? describeCommit(one.git) : ''] : []),
    ...(hasMessages ? [oneLine(one.message ?? '')] : []),
    describeOutcome(one, i === 0),
  ]);
  printTable(header, rows);
  const failed = revisions.find(({ rollout }) => rollout?.failure !== undefined)?.rollout;
  if (failed === undefined) return;
  print();
  printAll(failureLines(failed));
}

function revisionRow({
  number,
  createdAt,
  author,
  action,
  restores,
  options,
  objects,
  target,
}: RevisionInfo): (string | number)[] {
  const words = [action, restores && `--to ${restores}`, options.prune && '--prune', options.observe && '--observe'];
  return [number, rfc3339(createdAt), author, words.filter(Boolean).join(' '), objects, describeTarget(target)];
}

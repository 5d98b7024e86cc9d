import type { DiffResult, HookDiff } from '../../contract/diff.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { printLineDiff } from '../line-diff.ts';
import { print, type Colour } from '../output.ts';

export const HOOK_ACTIONS: Record<HookDiff['action'], { what: string; colour: Colour }> = {
  run: { what: 'will run', colour: 'green' },
  keep: { what: 'will be left as it is', colour: 'yellow' },
  fail: { what: 'will fail', colour: 'red' },
};

/** Hooks that an existing revision has yet to run would run without the apply too, so they are no difference. */
export function hooksDiffer({ hooks = [], newRevision }: DiffResult): boolean {
  return newRevision === true && hooks.some(({ action }) => action !== 'keep');
}

export function printHooks(cluster: string, { hooks = [] }: DiffResult): void {
  for (const { object, phase, action, reason, deletesFirst, deletedAfter = [], after } of hooks) {
    const { what, colour } = HOOK_ACTIONS[action];
    const why = reason && !deletesFirst ? `: ${reason}` : '';
    print(`${cluster}: ${describeObject(object)}, a ${phase} hook, ${what}${why}`, colour);
    if (deletesFirst) print(`  The existing object will be deleted first${reason ? `: ${reason}` : ''}`, 'red');
    if (deletedAfter.length > 0) print(`  It will be deleted once it has ${deletedAfter.join(' or ')}`);
    if (after === undefined) continue;
    printLineDiff(undefined, printYaml(after));
    print();
  }
}

/** The hooks' part of the line that sums a diff up. */
export function countHooks({ hooks = [] }: DiffResult): string[] {
  const counted = (action: HookDiff['action'], what: string): string[] => {
    const count = hooks.filter((hook) => hook.action === action).length;
    return count === 0 ? [] : [`${count} ${count === 1 ? 'hook' : 'hooks'} ${what}`];
  };
  return [...counted('run', 'to run'), ...counted('fail', 'failing')];
}

import type { Cluster } from '../clusters/clusters.ts';
import { listSome, plural } from '../common/text.ts';
import type { Ending } from '../contract/bundles.ts';
import { amongObjects, describeObject, type Header } from '../manifests/manifests.ts';
import { isActiveIn, targets, type Desired, type Revision } from './bundles.ts';
import { objectOptionEndings } from './object-options.ts';
import { rolloutEndings } from './rollout-endings.ts';

type WithHeaders<T> = T & { headers: readonly Header[] };

/**
 * Lists what the current revision does and the next one will not. Flags do not carry over from one revision to the
 * next, so a user who forgets one must be told.
 */
export function endingsOf(
  current: WithHeaders<Revision>,
  next: WithHeaders<Omit<Desired, 'index'>>,
  clusters: readonly Cluster[],
): Ending[] {
  if (current.action === 'delete') return [];
  const [before, after] = [current.options, next.options];
  const endings: Ending[] = [];
  const add = (what: Ending['what'], message: string, names?: string[]): void => {
    if (names?.length !== 0) endings.push({ what, names, message });
  };

  const left = clusters.filter((one) => isActiveIn(current, one) && !targets(next.target, one)).map(({ name }) => name);
  const where = `${plural(left.length, 'cluster')} (${listSome(left, 20)})`;
  add('clusters', `stops managing ${where}: the objects there go on running, and are no longer repaired`, left);
  if (
    'selector' in current.target &&
    !('selector' in next.target && next.target.selector === current.target.selector)
  ) {
    const { selector } = current.target;
    add('selector', `ends --cluster-selector ${selector}: a cluster no longer joins by matching it`, [selector]);
  }

  if (before.observe && !after.observe) add('observe', 'ends --observe: objects will be written, and drift undone');
  if (!before.observe && after.observe) add('writing', 'stops writing: with --observe, drift is only reported');
  for (const rule of new Set(before.ignore.filter((one) => !after.ignore.includes(one)))) {
    add('ignore', `ends --ignore ${rule}: that field is no longer left to others`, [rule]);
  }
  if (before.prune && !after.prune) add('prune', 'ends --prune: objects that the bundle drops go on running');
  const kinds = before.allowDelete.filter((kind) => !after.allowDelete.includes(kind));
  add('allowDelete', `ends --allow-delete ${kinds.join(', ')}: such objects are no longer deleted`, kinds);
  if (before.takeOver && !after.takeOver) {
    add('takeOver', 'ends --take-over: objects are no longer taken from Helm, Argo CD or Flux');
  }
  endings.push(...objectOptionEndings(current, next));
  endings.push(...rolloutEndings(before, after));
  if (before.substitute && !after.substitute) {
    add('substitute', 'ends --substitute: any ${cluster.…} in a manifest is written as it stands');
  }
  if (before.revisionHistoryLimit !== undefined && after.revisionHistoryLimit === undefined) {
    add('revisionHistoryLimit', 'ends --revision-history-limit: no more old revisions are deleted');
  }

  const isNamed = amongObjects(next.headers);
  const dropped = current.headers.filter((object) => !isNamed(object)).map(describeObject);
  if (dropped.length > 0) add('objects', `drops ${plural(dropped.length, 'object')}: ${listSome(dropped)}`);
  return endings;
}

import { useMemo } from 'preact/hooks';
import { rfc3339 } from '../../common/time.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import { compareVersions } from '../../kube/version.ts';
import { usePages, type Pages } from '../timeline/load.ts';
import { isAt, isOf, type ChangeAddress } from './address.ts';

export const VERSIONS_AT_ONCE = 200;

interface NeighboursRequest {
  cluster: string;
  address: ChangeAddress;
  include: string | undefined;
  /** The chart's changes. */
  inView: readonly ObjectChange[];
  /** How much of the object's history to load. */
  most: number;
}

interface Neighbours {
  /** The object's newest changes. */
  history: Pages;
  change?: ObjectChange;
  previous?: ObjectChange;
  next?: ObjectChange;
  /** The repair that undid this drift, or the drift that this repair undid. */
  counterpart?: ObjectChange;
}

/** The resource as kubectl names it, such as `deployments.apps`. */
export function kindOf({ resource }: ChangeAddress): string {
  return resource.split('/').reverse().join('.');
}

function changesIn({ items }: Pages): ObjectChange[] {
  return items.filter((item) => item.type === 'change');
}

/**
 * Finds a change and those beside it, whatever the chart's range and filters. Mostly they are among the object's newest.
 * For an old version of a busy object, history is read back from that version, and the timeline on from its time.
 */
export function useNeighbours({ cluster, address, include, inView, most }: NeighboursRequest): Neighbours {
  const { namespace, name, epoch, version } = address;
  const object = { kind: kindOf(address), namespace, name, include };
  const [path, limit] = [['clusters', cluster, 'history'], String(VERSIONS_AT_ONCE)];
  const history = usePages({ path, query: { ...object, limit }, most });
  const newest = changesIn(history);
  const index = newest.findIndex((one) => isAt(one, address));
  const isBeyond =
    history.state !== 'loading' && (index < 0 || (history.state === 'cut' && index === newest.length - 1));

  const backFrom = { ...object, epoch: String(epoch), version, fields: 'false', limit: '5' };
  const back = changesIn(usePages(isBeyond ? { path, query: backFrom, most: 5 } : undefined));
  const inRow = useMemo(() => inView.filter((one) => isOf(one, address)), [inView, address]);
  const change = [...inRow, ...newest, ...back].find((one) => isAt(one, address));

  const onFrom = change && isBeyond && index < 0 && { ...object, since: rfc3339(change.time), fields: 'false', limit };
  const on = changesIn(
    usePages(onFrom ? { path: ['clusters', cluster, 'changes'], query: onFrom, most: VERSIONS_AT_ONCE } : undefined),
  );
  const order = (one: ObjectChange): number => one.epoch - epoch || compareVersions(one.version, version);
  const other = change?.drift?.repairedVersion ?? change?.write?.undoes;
  return {
    history,
    change,
    previous: (isBeyond ? back : index < 0 ? [] : newest).find((one) => order(one) < 0),
    next: index > 0 ? newest[index - 1] : (index === 0 ? inRow : on).find((one) => order(one) > 0),
    counterpart: [...inRow, ...newest, ...back, ...on].find((one) => one.version === other && one.epoch === epoch),
  };
}

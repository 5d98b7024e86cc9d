import type { VNode } from 'preact';
import { listSome } from '../../common/text.ts';
import { hasEnded } from '../../contract/rollouts.ts';
import type { Token } from '../../contract/tokens.ts';
import { counted } from '../format.ts';
import { Icon } from '../icons.tsx';
import { Figures } from './figures.tsx';
import type { FleetModel } from './model.ts';
import { PROBLEM_KINDS, type FleetProblem } from './problem-kinds.ts';

interface FleetSummaryProps {
  fleet: FleetModel;
  /** Worst first. */
  wrong: FleetProblem[];
  me: Token | undefined;
}

/** The answer to "is anything wrong?". The filter does not narrow it. */
export function FleetSummary({ fleet, wrong, me }: FleetSummaryProps): VNode {
  const { clusters, bundles, pauses, unread } = fleet;
  const ifWhole = (value: string | number): string | number => (unread === 0 ? value : '…');
  const share = <T,>(all: T[], isFine: (one: T) => boolean): string => `${all.filter(isFine).length}/${all.length}`;
  const counts = [
    [
      'Clusters recording',
      unread > 0 && clusters.length === 0 ? '…' : share(clusters, ({ state }) => state === 'Recording'),
    ],
    ['Bundles in sync', ifWhole(share(bundles, ({ state }) => state === 'InSync'))],
    ['Bundles healthy', ifWhole(share(bundles, ({ health }) => health === 'Healthy' || health === 'Unjudged'))],
    ['Rollouts open', ifWhole(bundles.filter(({ rollout }) => rollout && !hasEnded(rollout)).length)],
    ['Pauses', pauses.length],
  ];
  const scope = [
    me?.clusters && `clusters ${listSome(me.clusters, 3)}`,
    me?.namespaces && `namespaces ${listSome(me.namespaces, 3)}`,
  ].filter(Boolean);
  const isPartial = scope.length > 0 || bundles.some(({ partial }) => partial);
  const tone = wrong[0] ? PROBLEM_KINDS[wrong[0].kind] : clusters.length === 0 || unread > 0 ? 'plain' : 'good';
  const calm = clusters.length === 0 ? 'No clusters yet' : isPartial ? 'No problems in this view' : 'No problems';
  const found = counted(wrong.length, 'problem');
  const [ifWrong, ifNot] = unread === 0 ? [found, calm] : [`${found} so far`, 'Still reading'];
  return (
    <div class="overview card">
      <p class={`verdict ${tone}`} role="status">
        <Icon name={wrong.length > 0 ? 'warn' : tone === 'good' ? 'good' : 'minus'} />
        {wrong.length > 0 ? ifWrong : ifNot}
      </p>
      <Figures figures={counts} />
      {unread > 0 && (
        <p class="partial">
          <strong>Not all read yet.</strong> Something may be wrong with the bundles in{' '}
          {counted(unread, 'more cluster')}.
        </p>
      )}
      {isPartial && (
        <p class="partial">
          <strong>Partial view.</strong> This token is limited{scope.length > 0 && ` to the ${scope.join(' and the ')}`}
          . Something may be wrong beyond that.
        </p>
      )}
    </div>
  );
}

// Bundles by clusters. It draws one page of each, worst first, so its work does not grow with the fleet.
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { BundleStatus, ClusterStatus } from '../../contract/status.ts';
import { hashOf } from '../view.ts';
import { healthLabelOf, labelOf, PlacementBadge } from './badge.tsx';
import { bundleGravity, columnsOf, worstFirst } from './model.ts';
import { usePaged } from './pager.tsx';

const ROWS = 25;
const COLUMNS = 20;
const MOVES: Record<string, [rows: number, columns: number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-ROWS, 0],
  PageDown: [ROWS, 0],
  Home: [0, -COLUMNS],
  End: [0, COLUMNS],
};

function within(value: number, most: number): number {
  return Math.max(0, Math.min(value, most));
}

export function BundleGrid({ bundles, isWhole }: { bundles: BundleStatus[]; isWhole: boolean }): VNode {
  const [rows, rowPager] = usePaged(
    'bundles',
    useMemo(() => worstFirst(bundles, bundleGravity), [bundles]),
    ROWS,
  );
  const [columns, columnPager] = usePaged('columns', columnsOf(rows), COLUMNS);
  // The grid is one stop for Tab. The bundles' names are column 0.
  const [[wantedRow, wantedColumn], setActive] = useState([0, 0] as readonly [number, number]);
  const [row, column] = [within(wantedRow, rows.length - 1), within(wantedColumn, columns.length)];
  const stop = (y: number, x: number): CellFocus => ({
    tabIndex: y === row && x === column ? 0 : -1,
    onFocus: () => setActive([y, x]),
  });
  const move = (event: KeyboardEvent & { currentTarget: HTMLTableSectionElement }): void => {
    const by = MOVES[event.key];
    const from = event.target instanceof Element ? event.target.closest<HTMLTableCellElement>('td, th') : null;
    if (by === undefined || from === null || event.altKey || event.metaKey) return;
    event.preventDefault();
    const y = within((from.closest('tr')?.sectionRowIndex ?? 0) + by[0], rows.length - 1);
    const to = event.currentTarget.rows[y]?.cells[within(from.cellIndex + by[1], columns.length)];
    (to?.querySelector('a') ?? to)?.focus();
  };

  return (
    <section aria-label="Bundles">
      <header>
        <h2>Bundles</h2>
        {rowPager}
        {columnPager}
      </header>
      <div class="matrix card">
        <table role="grid" aria-label="Bundles by clusters, worst first">
          <thead>
            <tr>
              <th scope="col">Bundle</th>
              {columns.map((cluster) => (
                <th scope="col" key={cluster}>
                  {cluster}
                </th>
              ))}
            </tr>
          </thead>
          <tbody onKeyDown={move}>
            {rows.map((status, y) => {
              const cells = new Map(status.clusters.map((cell) => [cell.cluster, cell]));
              return (
                <tr key={status.bundle}>
                  <RowHeading status={status} isWhole={isWhole} focus={stop(y, 0)} />
                  {columns.map((cluster, x) => (
                    <Cell key={cluster} bundle={status.bundle} status={cells.get(cluster)} focus={stop(y, x + 1)} />
                  ))}
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
    </section>
  );
}

interface CellFocus {
  tabIndex: number;
  onFocus: () => void;
}

function RowHeading({ status, isWhole, focus }: { status: BundleStatus; isWhole: boolean; focus: CellFocus }): VNode {
  const { bundle, state, revision, partial, deleted, observe } = status;
  const notes = [
    isWhole ? labelOf(state) : `${labelOf(state)} so far`,
    `r${revision}`,
    partial && 'partial view',
    deleted && 'deleted',
    observe && 'observed only',
  ];
  return (
    <th scope="row">
      <a href={hashOf({ view: 'bundle', bundle })} {...focus}>
        <strong>{bundle}</strong>
        <small>{notes.filter(Boolean).join(' · ')}</small>
      </a>
    </th>
  );
}

function Cell({
  bundle,
  status,
  focus,
}: {
  bundle: string;
  status: ClusterStatus | undefined;
  focus: CellFocus;
}): VNode {
  if (status === undefined) {
    return (
      <td class="absent" aria-label="Not in this cluster" {...focus}>
        –
      </td>
    );
  }
  const { cluster, state, health, revision, rollout } = status;
  return (
    <td>
      <a href={hashOf({ view: 'bundle', bundle, cluster })} {...focus}>
        <PlacementBadge state={state} rollout={rollout} />
        <small>
          <span class={health === 'Degraded' ? 'degraded' : undefined}>{healthLabelOf(health)}</span> ·{' '}
          {revision === 0 ? 'none yet' : `r${revision}`}
        </small>
      </a>
    </td>
  );
}

import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { listSome } from '../../common/text.ts';
import type { ClusterStatus } from '../../contract/status.ts';
import { Cut, Folded } from '../bundle/lists.tsx';
import { Hunks } from '../change/hunks.tsx';
import { counted, fullName, sentence } from '../format.ts';
import type { DryRun } from './dry-run.ts';
import { countEffects, EFFECT_TONES, effectsOf, type DryRunEffect } from './effects.ts';

/** A dry run takes no notice of a pause, which would hold back all that it found. */
export function BlockedNotice({ clusters }: { clusters: readonly ClusterStatus[] }): VNode | null {
  const blocked = clusters.filter((one) => one.blocked);
  if (blocked.length === 0) return null;
  const names = listSome(blocked.map(({ cluster }) => cluster));
  return <p class="notice">{sentence(`nothing is written to ${names} for now: ${blocked[0]?.reason}`)}</p>;
}

/** Shows what the dry runs found. */
export function DryRunResults({ runs }: { runs: readonly DryRun[] }): VNode {
  const effects = useMemo(() => effectsOf(runs), [runs]);
  const hasOneDiff = effects.filter(({ before, after }) => before && after).length === 1;
  const failed = runs.filter((run) => 'error' in run);
  const unchanged = runs.reduce((sum, run) => sum + ('result' in run ? run.result.unchanged : 0), 0);
  const tally = Object.keys(EFFECT_TONES).flatMap((kind) => {
    const count = countEffects(effects, kind);
    return count === 0 ? [] : `${kind}: ${count}`;
  });
  return (
    <>
      <Cut items={failed} most={3} noun="failed dry run">
        {({ place, error }) => (
          <li class="notice bad">
            <span>
              <strong>{place} could not be compared.</strong> {sentence(error)}
            </span>
          </li>
        )}
      </Cut>
      {(runs.length === 0 || failed.length < runs.length) && (
        <p class="tally">
          <strong>
            {tally.join(' · ') || (failed.length > 0 ? 'Nothing to write elsewhere' : 'Nothing to write')}
          </strong>
          {unchanged > 0 && <span class="muted"> · {counted(unchanged, 'object')} unchanged</span>}
        </p>
      )}
      <Cut class="ruled effects" items={effects} most={20} noun="object">
        {(effect) => <EffectRow {...effect} isOpen={hasOneDiff && effect.before !== undefined} />}
      </Cut>
    </>
  );
}

function EffectRow({ kind, object, notes, places, before, after, isOpen }: DryRunEffect & { isOpen: boolean }): VNode {
  return (
    <li>
      <p class="line">
        <span class={`badge ${EFFECT_TONES[kind]}`}>{kind}</span>
        <span>
          <span class="muted">{object.kind}</span> {fullName(object)}
        </span>
        <span class="muted end">{listSome(places)}</span>
      </p>
      {notes.length > 0 && <p class="muted">{notes.map(sentence).join(' ')}</p>}
      {after && (
        <Folded title={before ? 'Diff' : 'Manifest'} isOpen={isOpen}>
          <Hunks before={before} after={after} same="Only values that are hidden differ." />
        </Folded>
      )}
    </li>
  );
}

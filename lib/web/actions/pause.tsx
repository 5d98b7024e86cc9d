import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { parseDuration } from '../../common/time.ts';
import { describePause, describeScope, type Paused, type PauseScope } from '../../contract/pauses.ts';
import { urlOf, write } from '../api.ts';
import { ActionForm, flag } from './dialog.tsx';

const DURATIONS = { '': 'Until it is resumed', '30m': '30 minutes', '2h': '2 hours', '8h': '8 hours', '1d': 'A day' };

export function scopeWords({ bundle, cluster }: PauseScope): string[] {
  return [...(bundle === undefined ? [] : [bundle]), ...flag('--cluster', cluster)];
}

/** The user picks one of `scopes`, which differ only in their cluster. */
export function PauseDialog({ scopes }: { scopes: [PauseScope, ...PauseScope[]] }): VNode {
  const [scope, setScope] = useState(scopes[0]);
  const [duration, setDuration] = useState<string>();
  const [reason, setReason] = useState<string>();
  const send = async (): Promise<string[]> => {
    const body = { ...scope, forMs: duration === undefined ? undefined : parseDuration(duration), reason };
    const pause = await write<Paused>('PUT', urlOf(['pauses']), body);
    return [describePause(pause), ...(pause.outlasted ? ['that pause is longer than yours, and stays as it is'] : [])];
  };
  const command = ['pause', ...scopeWords(scope), ...flag('--for', duration), ...flag('--reason', reason)];
  return (
    <ActionForm title={`Pause ${describeScope(scope)}`} verb="Pause" action={{ command, send }}>
      <p>
        Tidemark stops writing {scope.bundle === undefined ? 'every bundle and stamp' : 'this bundle'} to{' '}
        {scope.cluster ?? 'any cluster'}. Drift is still shown, but not repaired, and new revisions wait. Recording goes
        on.
      </p>
      <p class="muted">A rollout that waits for a paused cluster fails when its health timeout ends.</p>
      {scopes.length > 1 && (
        <label class="field">
          <span>Where</span>
          <select onChange={({ currentTarget }) => setScope(scopes[currentTarget.selectedIndex] ?? scope)}>
            {scopes.map(({ cluster }) => (
              <option>{cluster ?? 'Every cluster'}</option>
            ))}
          </select>
        </label>
      )}
      <label class="field">
        <span>How long</span>
        <select onChange={({ currentTarget }) => setDuration(currentTarget.value || undefined)}>
          {Object.entries(DURATIONS).map(([value, label]) => (
            <option value={value}>{label}</option>
          ))}
        </select>
      </label>
      <label class="field">
        <span>Reason</span>
        <input
          maxLength={500}
          placeholder="Shown to others in status"
          onInput={({ currentTarget }) => setReason(currentTarget.value.trim() || undefined)}
        />
      </label>
    </ActionForm>
  );
}

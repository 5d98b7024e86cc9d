import { StatusError } from '../../common/errors.ts';
import { DAY, parseDuration } from '../../common/time.ts';

export interface SettingFlags {
  label?: string[];
  retention?: string;
  yes?: boolean;
}

/** Turns the flags into the body of a request that adds or changes a cluster. */
export function settingsOf({ label = [], retention, yes }: SettingFlags): object {
  // `1m` is one minute. A user who meant one month would lose the history.
  if (retention !== undefined && parseDuration(retention) < DAY && !yes) {
    throw new StatusError(
      `a retention of ${retention} is less than a day, and deletes all older history: pass --yes to confirm`,
    );
  }
  const labels = label.map((text) => {
    const [, key, value] = /^([^=]+)(?:=(.*)|-)$/.exec(text) ?? [];
    if (key === undefined) throw new StatusError(`--label takes KEY=VALUE or KEY-, not "${text}"`);
    return [key, value ?? null];
  });
  return {
    labels: Object.fromEntries(labels),
    retentionMs: retention === undefined ? undefined : parseDuration(retention),
  };
}

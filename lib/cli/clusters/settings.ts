import { StatusError } from '../../common/errors.ts';
import { DAY, parseDuration } from '../../common/time.ts';

export interface SettingFlags {
  label?: string[];
  value?: string[];
  redact?: string[];
  retention?: string;
  yes?: boolean;
}

/** Turns the flags into the body of a request that adds or changes a cluster. */
export function settingsOf({ label = [], value, redact, retention, yes }: SettingFlags): object {
  // `1m` is one minute. A user who meant one month would lose the history.
  if (retention !== undefined && parseDuration(retention) < DAY && !yes) {
    throw new StatusError(
      `a retention of ${retention} is less than a day, and deletes all older history: pass --yes to confirm`,
    );
  }
  return {
    labels: changesOf('--label', label),
    values: value && changesOf('--value', value),
    redact: redact && ruleChangesOf(redact),
    retentionMs: retention === undefined ? undefined : parseDuration(retention),
  };
}

export function ruleChangesOf(texts: readonly string[]): { add: string[]; remove: string[] } {
  return {
    add: texts.filter((text) => !text.endsWith('-')),
    remove: texts.filter((text) => text.endsWith('-')).map((text) => text.slice(0, -1)),
  };
}

function changesOf(flag: string, texts: readonly string[]): Record<string, string | null> {
  const pairs = texts.map((text): [string, string | null] => {
    const [, key, value] = /^([^=]+)(?:=(.*)|-)$/s.exec(text) ?? [];
    if (key === undefined) throw new StatusError(`${flag} takes KEY=VALUE or KEY-, not "${text}"`);
    return [key, value ?? null];
  });
  return Object.fromEntries(pairs);
}

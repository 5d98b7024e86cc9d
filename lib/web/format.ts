import { parseRfc3339 } from '../common/time.ts';
import { formatLocal, zoneName } from '../common/when.ts';

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Formats as `2026-12-25 03:00:00` in the browser's zone, which the page's header names. */
export const localTime: (time: number) => string = formatLocal;

// A time in quotes is somebody's value, and one after a flag is part of a command. Both stay as they are.
const TIME_IN_TEXT = /(?<!["'\w=-]|--[a-z-]+ )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)/g;

/** Rewrites the RFC 3339 times in a server's text as local times. */
export function withLocalTimes(text: string): string {
  return text.replace(TIME_IN_TEXT, (found) => {
    const time = parseRfc3339(found);
    return time === undefined ? found : localTime(time);
  });
}

/** Turns a server's message, which is written to follow "error:", into a sentence with local times. */
export function sentence(message: string): string {
  const text = withLocalTimes(message);
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? '' : '.'}`;
}

export function fullName({ namespace, name }: { namespace?: string | undefined; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Formats as `2026-12-25 03:00:00.250`. */
export function preciseTime(time: number): string {
  return `${formatLocal(time)}.${String(new Date(time).getMilliseconds()).padStart(3, '0')}`;
}

export function zoneNote(): string {
  return `Times in ${zoneName()}`;
}

/** Returns a kind with its group, such as `deployment.apps`, because two groups can have a kind of the same name. */
export function kubectlKind({ apiVersion, kind }: { apiVersion: string; kind: string }): string {
  return [kind.toLowerCase(), ...apiVersion.split('/').slice(0, -1)].join('.');
}

import { formatLocal, zoneName } from '../common/when.ts';

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Turns a server's message, which is written to follow "error:", into a sentence. */
export function sentence(text: string): string {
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

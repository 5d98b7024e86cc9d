import { formatLocal, zoneName } from '../common/when.ts';

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** The server's messages are written to follow "error:". */
export function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? '' : '.'}`;
}

export function fullName({ namespace, name }: { namespace?: string | undefined; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** `2026-12-25 03:00:00.250` */
export function preciseTime(time: number): string {
  return `${formatLocal(time)}.${String(new Date(time).getMilliseconds()).padStart(3, '0')}`;
}

export function zoneNote(): string {
  return `Times in ${zoneName()}`;
}

/** As kubectl names it, so that two groups' kinds of one name stay apart: `deployment.apps`. */
export function kubectlKind({ apiVersion, kind }: { apiVersion: string; kind: string }): string {
  return [kind.toLowerCase(), ...apiVersion.split('/').slice(0, -1)].join('.');
}

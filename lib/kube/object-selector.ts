import { StatusError } from '../common/errors.ts';

/** `KIND[/NAME]`, as flags take it. It selects in every API group and namespace. */
export interface ObjectSelector {
  /** The kind in lower case, or `*`. A name such as `deploy` must first be expanded with `kindNamed`. */
  kind: string;
  name: string | undefined;
}

const SELECTOR = /^(\*|[A-Za-z][A-Za-z0-9.-]{0,505})(?:\/([^[\]/]{1,253}))?$/;

/** `flag` is named in the error, as in `--recreate`. */
export function parseObjectSelector(text: string, flag: string = 'the selector'): ObjectSelector {
  const [, kind, name] = SELECTOR.exec(text) ?? [];
  if (kind === undefined) {
    throw new StatusError(`${flag} ${JSON.stringify(text.slice(0, 100))} is not KIND[/NAME], such as Job/migrate`);
  }
  return { kind: kind.toLowerCase(), name };
}

export function selects({ kind, name }: ObjectSelector, object: { kind: string; name: string }): boolean {
  return (kind === '*' || kind === object.kind.toLowerCase()) && (name === undefined || name === object.name);
}

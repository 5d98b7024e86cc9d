import type { ObjectChange } from '../../contract/changes.ts';

/** Identifies one change, so that it can be fetched even if the timeline has not loaded it. */
export type ChangeAddress = Pick<
  ObjectChange,
  'resource' | 'namespace' | 'name' | 'epoch' | 'version' | 'beforeVersion'
>;

/** Formats as `apps/deployments,shop,1,204,219,web`. The name is last because only it can hold a comma. */
export function addressOf({ resource, namespace, epoch, beforeVersion, version, name }: ChangeAddress): string {
  return [resource, namespace, epoch, beforeVersion, version, name].join(',');
}

export function parseAddress(text: string = ''): ChangeAddress | undefined {
  const [, resource, namespace, epoch, beforeVersion, version, name] =
    /^([^,]+),([^,]+)?,(\d{1,6}),(\d+)?,(\d+),(.+)$/s.exec(text) ?? [];
  return resource && version && name
    ? { resource, namespace, epoch: Number(epoch), beforeVersion, version, name }
    : undefined;
}

export function isOf(change: ObjectChange, { resource, namespace, name }: ChangeAddress): boolean {
  return change.name === name && change.resource === resource && (change.namespace ?? '') === (namespace ?? '');
}

export function isAt(change: ObjectChange, address: ChangeAddress): boolean {
  return change.version === address.version && change.epoch === address.epoch && isOf(change, address);
}

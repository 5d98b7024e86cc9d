import * as v from 'valibot';
import { Time } from '../common/validate.ts';
import { compareVersions, VersionSchema } from '../kube/version.ts';
import { compareKeys } from '../wire/entries.ts';

/** Where an item stands in a timeline. One of these is all that a continue token needs, however many streams there are. */
export const OrderSchema = v.strictObject({
  time: Time,
  epoch: v.pipe(v.number(), v.safeInteger()),
  version: VersionSchema,
  resource: v.string(),
  key: v.string(),
});
export type Order = v.InferOutput<typeof OrderSchema>;

export function compareOrder(a: Order, b: Order): number {
  return (
    a.time - b.time ||
    a.epoch - b.epoch ||
    compareVersions(a.version, b.version) ||
    compareKeys(a.resource, b.resource) ||
    compareKeys(a.key, b.key)
  );
}

import * as v from 'valibot';
import { Time } from '../common/validate.ts';
import { compareVersions, VersionSchema } from '../kube/version.ts';
import { compareKeys } from '../wire/entries.ts';

/** The position of an item in a timeline. A continue token needs only one, however many streams are merged. */
export const TimelinePositionSchema = v.strictObject({
  time: Time,
  epoch: v.pipe(v.number(), v.safeInteger()),
  version: VersionSchema,
  resource: v.string(),
  key: v.string(),
});
export type TimelinePosition = v.InferOutput<typeof TimelinePositionSchema>;

export function comparePositions(a: TimelinePosition, b: TimelinePosition): number {
  return (
    a.time - b.time ||
    a.epoch - b.epoch ||
    compareVersions(a.version, b.version) ||
    compareKeys(a.resource, b.resource) ||
    compareKeys(a.key, b.key)
  );
}

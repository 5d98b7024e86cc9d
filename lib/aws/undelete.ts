import {
  ListObjectVersionsCommand,
  type ListObjectVersionsCommandInput,
  type ListObjectVersionsOutput,
  type ObjectIdentifier,
  type S3Client,
} from '@aws-sdk/client-s3';
import { StatusError } from '../common/errors.ts';
import { DAY, parseRfc3339, SECOND } from '../common/time.ts';
import { deleteObjects } from './s3.ts';

/** How long the bucket keeps a deleted object. This must match infra/store.yml. */
export const KEPT_DAYS = 35;

/** Parses the time to which the table was restored. */
export function parseRestoreTime(text: string, now: number): number {
  const time = parseRfc3339(text);
  if (time === undefined) throw new StatusError(`"${text}" is not a time with a zone, such as 2026-05-01T09:30:00Z`);
  if (time > now) throw new StatusError(`${text} is in the future`);
  if (time < now - KEPT_DAYS * DAY) {
    throw new StatusError(`${text} is too long ago: the bucket keeps a deleted object for ${KEPT_DAYS} days`);
  }
  return time;
}

/**
 * Brings back the objects that were deleted at `since` or later, by removing the markers that hide them, and returns
 * how many markers that was. It never removes a version, so it is safe to repeat.
 */
export async function undelete(client: S3Client, Bucket: string, since: number): Promise<number> {
  // S3 cuts its times to whole seconds.
  const from = since - (since % SECOND);
  let request: ListObjectVersionsCommandInput | undefined = { Bucket };
  let markers: ObjectIdentifier[] = [];
  let removed = 0;
  do {
    const page: ListObjectVersionsOutput = await client.send(new ListObjectVersionsCommand(request));
    // A page's markers are removed only once the next page is here, since one of them can be where that page starts.
    await deleteObjects(client, Bucket, markers);
    markers = (page.DeleteMarkers ?? [])
      .filter(({ LastModified }) => Number(LastModified) >= from)
      .map(({ Key, VersionId }) => ({ Key, VersionId }));
    removed += markers.length;
    request = page.IsTruncated
      ? { Bucket, KeyMarker: page.NextKeyMarker, VersionIdMarker: page.NextVersionIdMarker }
      : undefined;
  } while (request !== undefined);
  await deleteObjects(client, Bucket, markers);
  return removed;
}

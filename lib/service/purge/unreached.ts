// Tells the user where a purged value may still be.
import { listSome } from '../../common/text.ts';
import { rfc3339 } from '../../common/time.ts';
import type { PurgeSubject } from '../../contract/purges.ts';
import type { Copy } from '../../history/model/purges.ts';
import { KUBECTL_COPY } from '../../kube/hide-values.ts';
import type { ConcernedRevisions } from './revisions.ts';

interface Reach {
  cluster: string;
  subject: PurgeSubject;
  /** Whether the live object has the field itself. */
  live: boolean;
  /** Whether a redaction rule of this cluster covers the field. */
  hasRule: boolean;
  /** Whether a rule of any cluster does. */
  isHiddenInShow: boolean;
  liveCopies: readonly Copy[];
  foundAllCopies: boolean;
  revisions: ConcernedRevisions;
  /** Where the record stops, if it is behind. */
  recordedUntil: number | undefined;
  isOnAws: boolean;
}

export function unreachedNotes(reach: Reach): string[] {
  const { cluster, subject, live, liveCopies, foundAllCopies, revisions, recordedUntil, isOnAws } = reach;
  const { hasRule, isHiddenInShow } = reach;
  const places = liveCopies.map(({ at }) => at.join('.'));
  const { kind, name, field, resource } = subject;
  const redact =
    field === undefined ? '' : `, or run: tidemark cluster set ${cluster} --redact '${kind}/${name}:${field}'`;
  const notes = [
    live &&
      `the live object still has ${field === undefined ? 'its values' : 'a value in this field'}. ` +
        (hasRule
          ? 'A redaction rule keeps it out of later versions. If that is the leaked value, remove it from the cluster'
          : 'Its present version and its deletion stay hidden, but its next change is recorded whole. ' +
            `If that is the leaked value, remove it from the cluster${redact}`),
    live && 'until the object next changes, health that depends on a purged value is Unknown, which holds a rollout',
    places.length > 0 &&
      `the live object may still have a copy of the value in ${listSome(places, 10)}. ` +
        (hasRule && liveCopies.every(({ at }) => at[2] === KUBECTL_COPY)
          ? 'The redaction rule keeps that out of later versions. '
          : 'That is hidden now, but any change that leaves it there records it again, and the purge must then be repeated. ') +
        `Remove the copy from the cluster${removalOf(subject, liveCopies)}`,
    'who changed the object and when is kept, but not which purged values they changed. ' +
      'A change is no longer listed if neither generation nor managedFields shows it, and drift may lose its mark',
    !foundAllCopies &&
      'not every copy of the value could be sought in the versions of this object. To hide them all, purge without --field',
    recordedUntil !== undefined &&
      `the record of ${resource} stops at ${rfc3339(recordedUntil)}: purge again for any version written since`,
    ...revisions.holding.map(
      ({ bundle, revisions: numbers }) =>
        `the bundle ${bundle} has a value there in ${numbers.length === 1 ? 'revision' : 'revisions'} ` +
        `${listSome(numbers.map(String), 20)}. ${isHiddenInShow ? 'A rule hides it in "show", but' : '"show" prints it, and'} a repair or a rollback writes it. ` +
        'To delete old revisions, apply with --revision-history-limit',
    ),
    revisions.isScoped && "revisions outside this token's scope were not searched",
    !revisions.searchedAll && 'there were too many revisions to search them all',
    "copies in other objects, such as a Deployment's ReplicaSets and Pods, or Events, need purges of their own",
    isOnAws
      ? "backups keep it: DynamoDB's point-in-time recovery, any dead letters, and the S3 bucket, which keeps deleted objects for 35 days"
      : 'backups keep it: any copy of the data folder, and freed blocks of the disk',
  ];
  return notes.filter((note) => note !== false);
}

/** The command that removes the copies which are annotations, such as the one that `kubectl apply` leaves. */
function removalOf({ resource, namespace, name }: PurgeSubject, copies: readonly Copy[]): string {
  const keys = copies.flatMap(({ at }) => (at[0] === 'metadata' && at[1] === 'annotations' ? `${at[2]}-` : []));
  if (keys.length === 0) return '';
  const type = resource.split('/').toReversed().join('.');
  return `: kubectl annotate ${type}/${name}${namespace === undefined ? '' : ` -n ${namespace}`} ${keys.join(' ')}`;
}

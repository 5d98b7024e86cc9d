// Receivers, and the notifications that they get. docs/notifications.md has an example of each.
import * as v from 'valibot';
import { Name } from '../common/validate.ts';
import type { Identity } from '../manifests/manifests.ts';
import type { ChangeUser } from './changes.ts';
import { ClusterName } from './clusters.ts';

export const TOPICS = ['drift', 'failed', 'degraded', 'rollout', 'silent'] as const;
export type Topic = (typeof TOPICS)[number];
export const RECEIVER_FORMATS = ['json', 'slack'] as const;

function filterOf(name: v.GenericSchema<string>): v.GenericSchema<string[] | undefined> {
  return v.optional(
    v.pipe(v.array(name), v.nonEmpty('must not be empty'), v.maxLength(100, 'has more than 100 names')),
  );
}

export const ReceiverRequestSchema = v.strictObject({
  url: v.pipe(
    v.string(),
    v.maxLength(2000, 'is longer than 2000 characters'),
    v.check((text) => /^https?:\/\/\S+$/i.test(text) && URL.canParse(text), 'must be an http:// or https:// URL'),
  ),
  format: v.optional(v.picklist(RECEIVER_FORMATS), 'json'),
  on: v.optional(v.pipe(v.array(v.picklist(TOPICS)), v.nonEmpty('must not be empty')), [...TOPICS]),
  clusters: filterOf(ClusterName),
  bundles: filterOf(Name),
});
export type ReceiverRequest = v.InferOutput<typeof ReceiverRequestSchema>;

export interface ReceiverInfo extends Omit<ReceiverRequest, 'url'> {
  name: string;
  /** Only the scheme, host and port. The rest is often the secret. */
  url: string;
  createdAt: number;
  createdBy: string;
}

/** One attempt to deliver a notification. */
export interface DeliveryAttempt {
  at: number;
  /** Its `webhook-id`. */
  id: string;
  ok: boolean;
  /** The HTTP status, if there was an answer. */
  status?: number | undefined;
  error?: string | undefined;
}

export interface ReceiverStatus extends ReceiverInfo {
  lastDelivery?: DeliveryAttempt | undefined;
  /** How many events have not been delivered yet. */
  waiting: number;
  /** How many events were given up on, without the receiver having been told so. */
  lost: number;
  nextAttemptAt?: number | undefined;
  /** It answered 410, and its events wait until it is set again. */
  stopped: boolean;
}

export interface SavedReceiver extends ReceiverInfo {
  outcome: 'added' | 'changed';
  /** The key of the signatures. It is made with each new URL, and given only then. */
  secret?: string | undefined;
  warnings: string[];
}

/** `heard` ends a `silent`, and goes to the same receivers. */
export type NotifiedType = Topic | 'heard';

/** One change of state. It holds names and paths, and never a value or a reason, which could quote one. */
export interface NotifiedEvent {
  type: NotifiedType;
  state:
    | ('Repaired' | 'Drifted' | 'Contested')
    | ('Failed' | 'Degraded' | 'PodsFailing')
    | ('Finished' | 'AwaitingPromotion' | 'RolledBack')
    | ('Silent' | 'Heard');
  /** RFC 3339. */
  time: string;
  cluster?: string | undefined;
  bundle?: string | undefined;
  revision?: number | undefined;
  object?: Identity | undefined;
  /** The first few paths that drifted. */
  fields?: string[] | undefined;
  /** The drift is that the object does not exist. */
  deleted?: true | undefined;
  /** The field managers that wrote the drift. */
  managers?: string[] | undefined;
  /** Who wrote it, by the cluster's audit log. */
  users?: ChangeUser[] | undefined;
  /** The stage of a rollout, counted from 1. */
  stage?: number | undefined;
  lastHeard?: string | undefined;
}

/** The body of a JSON notification. */
export interface NotificationBody {
  /** The type that all its events have, or else `mixed`. `lost` and `test` have no events. */
  type: NotifiedType | 'mixed' | 'lost' | 'test';
  timestamp: string;
  id: string;
  receiver: string;
  summary: string;
  /** All the events that it stands for. `events` lists only the first. */
  count: number;
  counts: Partial<Record<NotifiedType, number>>;
  events: (NotifiedEvent & { summary: string; command: string })[];
  /** How many earlier events were given up on, since the last notification that arrived. */
  lost?: number | undefined;
  command: string;
}

import * as v from 'valibot';
import { SECOND } from '../common/time.ts';
import { isObject } from '../kube/json.ts';
import { MAX_REDACTION_RULES } from '../kube/redaction-rules.ts';
import type { Version } from '../kube/version.ts';
import { VALUE_KEY } from '../manifests/variables.ts';

/**
 * The pattern admits context names such as `arn:aws:eks:…:cluster/prod`. It excludes `#`, which separates the parts of
 * a table key.
 */
export const ClusterName = v.pipe(
  v.string(),
  v.regex(/^[A-Za-z0-9][\w.:@/+=-]{0,199}$/, 'must be at most 200 letters, digits and . _ - : @ / + ='),
);

export const HttpsServer = v.pipe(
  v.string(),
  v.maxLength(2000),
  v.check((text) => {
    const url = URL.canParse(text) ? new URL(text) : undefined;
    return url?.protocol === 'https:' && url.username + url.password === '';
  }, 'must be an https:// URL with no user or password'),
);
export const EksName = v.pipe(v.string(), v.regex(/^[A-Za-z0-9][\w-]{0,99}$/, "is not an EKS cluster's name"));
export const Region = v.pipe(v.string(), v.regex(/^[a-z]{2,4}(-[a-z]{1,20}){1,2}-\d{1,2}$/, 'is not an AWS region'));

const MAX_CA_LENGTH = 32_768;

const Certificates = v.pipe(
  v.string(),
  v.maxLength(MAX_CA_LENGTH),
  v.check(
    (text) => text.includes('-----BEGIN CERTIFICATE-----') && !text.includes('PRIVATE KEY'),
    'must be certificates in PEM, and no key',
  ),
);

/** The kinds of access that the API can be given. None of them holds a credential. */
export const GivenAccess = v.variant('type', [
  v.strictObject({ type: v.literal('none') }),
  v.strictObject({ type: v.literal('relay') }),
  v.strictObject({
    type: v.literal('secret'),
    secretId: v.pipe(v.string(), v.regex(/^[\w:/+=.@-]{1,2048}$/, "is not a secret's ARN or name")),
  }),
  v.strictObject({ type: v.literal('eks'), eksName: EksName, region: Region, server: HttpsServer, ca: Certificates }),
]);
export type GivenAccess = v.InferOutput<typeof GivenAccess>;

const LABEL_NAME = '[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?';
const LabelKey = v.pipe(v.string(), v.regex(new RegExp(`^([a-z0-9.-]{1,253}/)?${LABEL_NAME}$`), 'is not a label key'));
const LabelValue = v.pipe(v.string(), v.regex(new RegExp(`^(${LABEL_NAME})?$`), 'is not a label value'));

/** Values are stored in the cluster's item, which most requests read, so they are kept small. */
export const MAX_VALUES = 100;
export const MAX_VALUES_BYTES = 32_768;

/** This is not a `v.record`, which drops the keys `constructor`, `prototype` and `__proto__` without a word. */
const ValueChanges = v.pipe(
  v.custom<Record<string, string | null>>(isObject, 'must be an object'),
  v.rawCheck(({ dataset, addIssue }) => {
    for (const [key, value] of Object.entries<unknown>(dataset.typed ? dataset.value : {})) {
      if (!VALUE_KEY.test(key)) {
        const rule = 'at most 63 letters, digits and _, with . - / allowed between them';
        return addIssue({ message: `"${key.slice(0, 80)}" is not a key: it must be ${rule}` });
      }
      if (value !== null && (typeof value !== 'string' || /\p{Cs}/u.test(value))) {
        return addIssue({ message: `${key}: must be Unicode text, or null` });
      }
    }
  }),
);

const RuleTexts = v.optional(v.pipe(v.array(v.string()), v.maxLength(MAX_REDACTION_RULES)), []);

export const ClusterUpdateSchema = v.strictObject({
  /** These are merged into the cluster's labels. A value of `null` removes the label. */
  labels: v.optional(v.record(LabelKey, v.nullable(LabelValue)), {}),
  /** These are merged into the cluster's values in the same way. */
  values: v.optional(ValueChanges),
  /** Redaction rules, each as `KIND[/NAME]:PATH`. */
  redact: v.optional(v.strictObject({ add: RuleTexts, remove: RuleTexts })),
  retentionMs: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(SECOND, 'must be at least a second'))),
  access: v.optional(GivenAccess),
  /** The uid of the `kube-system` namespace. The request is refused if history is of a cluster with another uid. */
  uid: v.optional(v.pipe(v.string(), v.maxLength(200))),
  mustExist: v.optional(v.boolean(), false),
});
export type ClusterUpdate = v.InferOutput<typeof ClusterUpdateSchema>;

/** A cluster of `tidemark up` is `local`: it is reached through the user's own kubeconfig. */
type AccessType = GivenAccess['type'] | 'local';

export interface ClusterSummary {
  name: string;
  labels: Record<string, string>;
  values: Record<string, string>;
  retentionMs: number;
  access: AccessType;
  eks?: { name: string; region: string };
  /** The AWS Secrets Manager secret that holds the cluster's kubeconfig. */
  secretId?: string;
  /** The ids of the unexpired forwarder tokens that are for this cluster alone. */
  forwarderTokens: string[];
  redact?: string[];
  /** What stands in the way of the redaction rules that were just changed. */
  warnings?: string[];
}

export interface AuditSource {
  cluster: string;
  /** The EKS cluster whose audit log would count as this cluster's. */
  eks?: { name: string; region?: string; account?: string };
  /** The start of the first minute of which an audit event is kept. */
  auditedSince?: number;
}

export interface ClusterList {
  clusters: ClusterReport[];
  /** Whether this is `tidemark up`. The server of an earlier release does not say. */
  isLocal?: boolean;
}

/** Why a cluster's heartbeats have stopped. */
export interface ClusterSilence {
  cause: 'apiServer' | 'forwarder' | 'ingest';
  reason: string;
}

export interface ClusterReport {
  name: string;
  labels: Record<string, string>;
  values: Record<string, string>;
  access: AccessType;
  retentionMs: number;
  /** The redaction rules, and what stands in their way. */
  redact?: string[];
  warnings?: string[];
  state: 'Recording' | 'Silent' | 'NeverConnected';
  epoch?: number;
  heardAt?: number;
  silence?: ClusterSilence | undefined;
  lagMs?: number;
  /** From this time on, retention has removed nothing of this epoch. */
  floorTime?: number;
  /** What the cluster would add to an AWS bill, judging by its rate of change so far. */
  estimatedDollarsPerMonth?: number;
  /** The length of time over which that rate was measured. */
  estimatedOverMs?: number;
  resources: number;
  /** How many times history was interrupted. The gaps that resources have at the same time are one outage. */
  outageCount: number;
  /** The latest outages, newest first. */
  outages: { from: number; to: number; resources: string[] }[];
  /** Each resource's gaps count apart. */
  gapCount: number;
  /** The latest gaps, newest first. */
  gaps: { resource: string; from: { version: Version; time: number }; to: { version: Version; time: number } }[];
  unrecorded: { resource: string; reason: string }[];
}

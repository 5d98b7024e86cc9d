import * as v from 'valibot';
import { Certificates } from '../clusters/access.ts';
import type { Cluster } from '../clusters/clusters.ts';
import type { Gap } from '../history/read/gaps.ts';
import type { RecordingHealth } from '../history/read/health.ts';

/** Wide enough for context names such as `arn:aws:eks:…:cluster/prod`. `#` separates the parts of a key. */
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

/** The kinds of access that the API can be given. None of them holds a credential. */
export const GivenAccess = v.variant('type', [
  v.strictObject({ type: v.literal('none') }),
  v.strictObject({
    type: v.literal('secret'),
    secretId: v.pipe(v.string(), v.regex(/^[\w:/+=.@-]{1,2048}$/, "is not a secret's ARN or name")),
  }),
  v.strictObject({ type: v.literal('eks'), eksName: EksName, region: Region, server: HttpsServer, ca: Certificates }),
]);
export type GivenAccess = v.InferOutput<typeof GivenAccess>;

export interface ClusterSummary extends Pick<Cluster, 'name' | 'labels' | 'retentionMs'> {
  access: Cluster['access']['type'];
  eks?: { name: string; region: string };
  /** The secret that holds its kubeconfig. */
  secretId?: string;
  /** Ids of the live forwarder tokens that are for this cluster alone. */
  forwarderTokens: string[];
}

export interface ClusterReport {
  name: string;
  labels: Record<string, string>;
  access: Cluster['access']['type'];
  retentionMs: number;
  state: 'Recording' | 'Silent' | 'NeverConnected';
  epoch?: number;
  heardAt?: number;
  lagMs?: number;
  /** From this time on, retention has removed nothing of this epoch. */
  floorTime?: number;
  /** What it would add to an AWS bill, from the churn seen so far. */
  estimatedDollarsPerMonth?: number;
  /** For how long that churn was seen. */
  estimatedOverMs?: number;
  resources: number;
  gapCount: number;
  /** The latest ones, newest first. */
  gaps: (Gap & { resource: string })[];
  unrecorded: RecordingHealth['unrecorded'];
}

// Takes a delivery of EKS's audit log from a CloudWatch Logs subscription.
//
// The cluster is taken from the log group, which CloudWatch fills in, and never from a log line. The stack lets only
// this account's EKS log groups invoke the function.
import { gunzipSync } from 'node:zlib';
import * as v from 'valibot';
import { eksClusterOf, eksLogGroup } from '../audit/eks-names.ts';
import { writesInLine, type AuditedWrite } from '../audit/events.ts';
import { storeWrites } from '../audit/store.ts';
import { listClusters, type Cluster } from '../clusters/clusters.ts';
import { messageOf, StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import type { Services } from '../store/services.ts';

const MAX_UNZIPPED_BYTES = 64 * 2 ** 20;
const AUDIT_STREAM = 'kube-apiserver-audit';

const Envelope = v.object({ awslogs: v.object({ data: v.string() }) });
const LogDelivery = v.object({
  messageType: v.string(),
  owner: v.string(),
  logGroup: v.string(),
  logStream: v.string(),
  logEvents: v.array(v.object({ message: v.string() })),
});

/** `region` is the function's own, which is also the log group's. */
export async function receiveEksLog({ table, log, now }: Services, event: unknown, region: string): Promise<void> {
  const { messageType, owner, logGroup, logStream, logEvents } = unpack(event);
  // The group also has the streams of other components, and CloudWatch tests a new subscription with a message.
  if (messageType !== 'DATA_MESSAGE' || !logStream.startsWith(AUDIT_STREAM)) return;
  const isSource = (cluster: Cluster): boolean => {
    const eks = eksClusterOf(cluster);
    if (eks === undefined || eksLogGroup(eks.name) !== logGroup) return false;
    return (eks.region ?? region) === region && (eks.account ?? owner) === owner;
  };
  const matching = (await listClusters(table)).filter(isSource);
  // A bare name says least, so it counts only if no cluster is known to be this one.
  const certain = matching.filter((cluster) => eksClusterOf(cluster)?.region !== undefined);
  const clusters = certain.length > 0 ? certain : matching;
  if (clusters.length === 0) return log.warn('an audit log belongs to no cluster', { logGroup });

  // EKS cuts a very long line short. That must not cost the other lines, since nothing would send them again.
  const faults: string[] = [];
  const writes = logEvents.flatMap(({ message }): AuditedWrite[] => {
    try {
      return writesInLine(message);
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      faults.push(messageOf(error));
      return [];
    }
  });
  if (faults.length > 0) log.warn('audit events were left out', { logGroup, count: faults.length, reason: faults[0] });
  for (const { name } of clusters) await storeWrites(table, name, writes, now());
}

function unpack(event: unknown): v.InferOutput<typeof LogDelivery> {
  const what = 'the log delivery';
  const zipped = Buffer.from(validate(Envelope, event, what).awslogs.data, 'base64');
  let delivery: unknown;
  try {
    delivery = JSON.parse(gunzipSync(zipped, { maxOutputLength: MAX_UNZIPPED_BYTES }).toString());
  } catch {
    // The parser's message quotes the text, which may hold a body.
    throw new StatusError(`${what} is not gzipped JSON of at most ${MAX_UNZIPPED_BYTES} bytes`);
  }
  return validate(LogDelivery, delivery, what);
}

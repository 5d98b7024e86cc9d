import type { Revision } from '../bundles/bundles.ts';
import type { HasTime } from '../common/deadline.ts';
import type { RolloutEvidence } from '../contract/evidence.ts';
import type { Stream } from '../history/model/streams.ts';
import type { RecordingHealth } from '../history/read/health.ts';
import { apiVersionOf } from '../kube/resource.ts';
import { kindId, type Identity } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';

/** One gathering of evidence. Each part adds to `evidence` as it goes, since time may run out at any point. */
export interface Gathering {
  services: Services;
  revision: Revision;
  cluster: string;
  recording: RecordingHealth;
  failing: Identity[];
  hasTime: HasTime;
  evidence: RolloutEvidence;
}

export function streamOfKind({ recording }: Gathering, kind: string): Stream | undefined {
  return recording.streams.find(
    ({ apiResource }) => kindId({ apiVersion: apiVersionOf(apiResource), kind: apiResource.kind }) === kind,
  );
}

export function isWithinRevision({ revision }: Gathering, { namespace }: Identity): boolean {
  const allowed = revision.namespaces ?? revision.confinedTo;
  return allowed === undefined || (namespace !== undefined && allowed.includes(namespace));
}

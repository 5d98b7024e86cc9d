import { messageOf } from '../common/errors.ts';
import type { Repair } from '../contract/status.ts';
import { versionBefore } from '../kube/version.ts';
import { identityOf, type Identity } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';
import { newNotice, postNotices } from './notices.ts';
import { valuelessPaths } from './paths.ts';
import { listReceivers } from './receivers.ts';

interface RepairedObject {
  cluster: string;
  epoch: number;
  bundle: string;
  object: Identity;
}

/** A repair leaves no state to be found later, so it posts its own notice. This never fails the repair. */
export async function noticeRepair(services: Services, where: RepairedObject, repair: Repair): Promise<void> {
  const { cluster, epoch, bundle, object } = where;
  const { at, revision, action, fields, driftedVersion, writtenVersion } = repair;
  try {
    const receivers = await listReceivers(services.table);
    if (receivers.length === 0) return;
    const what =
      action === 'create' ? { deleted: true as const } : { fields: [...new Set(fields.flatMap(valuelessPaths))] };
    const notice = newNotice(
      at,
      { type: 'drift', state: 'Repaired', cluster, bundle, revision, object: identityOf(object), ...what },
      { seenAt: { epoch, version: driftedVersion ?? versionBefore(writtenVersion) } },
    );
    await postNotices(services, receivers, [notice]);
  } catch (error) {
    services.log.warn('a repair may go untold', { cluster, bundle, reason: messageOf(error) });
  }
}

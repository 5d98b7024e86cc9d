import { authorize } from '../../auth/policy.ts';
import { unknownBundle } from '../../bundles/bundles.ts';
import { StatusError } from '../../common/errors.ts';
import type { Committed } from '../../contract/bundles.ts';
import { digest } from '../../kube/digest.ts';
import type { Caller } from '../caller.ts';
import { commit, noNotices } from './commit.ts';
import type { DeletionOptions } from './requests.ts';

/** A deletion is a revision with no objects. With `prune`, the checks that it queues delete the bundle's objects. */
export async function deleteBundle(caller: Caller, bundle: string, asked: DeletionOptions): Promise<Committed> {
  authorize(caller.token, 'writeBundle');
  return commit(caller, bundle, async (current) => {
    if (current === undefined) throw unknownBundle(bundle);
    if (current.action === 'delete' && !current.options.prune && asked.prune) {
      const advice = `run "tidemark rollback ${bundle}" first`;
      throw new StatusError(`the bundle "${bundle}" was deleted, and its objects were let go: ${advice}`, 409);
    }
    const notices = noNotices();
    const options = { observe: false, ignore: [], ...asked, takeOver: asked.takeOver || current.options.takeOver };
    if (current.action === 'delete' && digest(current.options) === digest(options)) return { notices };
    const { target, namespaces } = current;
    return { notices, change: { target, namespaces, objects: 0, options, action: 'delete' } };
  });
}

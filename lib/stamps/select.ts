import type { StampRule } from '../contract/stamps.ts';
import type { View } from '../history/read/view.ts';
import { ownersOf } from '../inventory/records.ts';
import { textIn } from '../kube/json.ts';
import { matchesLabels, parseLabelSelector } from '../kube/labels.ts';
import { isRedacted } from '../kube/sensitive.ts';
import type { Services } from '../store/services.ts';
import { objectOf } from '../wire/entries.ts';
import { isDue } from './due.ts';

export interface StampTarget {
  key: string;
  uid: string;
  /** The bundle that owns it. */
  bundle: string | undefined;
}

/** Yields the objects that are due for a stamp, in key order. They are read from history, and not from the cluster. */
export async function* dueObjects(
  { table, now }: Services,
  rule: StampRule,
  view: View,
  after: string | undefined,
): AsyncGenerator<StampTarget> {
  const selector = parseLabelSelector(rule.selector ?? '');
  const prefix = rule.namespace === undefined ? undefined : `${rule.namespace}/`;
  for await (const entries of view.scan({ prefix, after })) {
    const due = entries
      // A redacted label would pass for any other value, as in `env!=prod`.
      .filter(({ labels }) => matchesLabels(selector, labels) && !selector.some(({ key }) => isRedacted(labels[key])))
      .map((entry) => ({ key: entry.key, object: objectOf(entry, view.apiResource) }))
      .filter(({ object }) => isDue(object, rule, now()));
    const owners = await ownersOf(
      table,
      rule.cluster,
      view.apiResource,
      due.map(({ key }) => key),
    );
    for (const { key, object } of due) {
      const [uid, bundle] = [textIn(object, 'metadata', 'uid'), owners.get(key)];
      if (uid !== undefined && (rule.bundle ?? bundle) === bundle) yield { key, uid, bundle };
    }
  }
}

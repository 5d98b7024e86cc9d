// Changes a cluster's redaction rules, and says whether they have taken effect.
import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../../clusters/clusters.ts';
import { timeFor } from '../../common/deadline.ts';
import { StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';
import type { ClusterUpdate } from '../../contract/clusters.ts';
import { isStale, type ForwarderStatus } from '../../history/model/forwarder-status.ts';
import { clusterHealth, currentForwarder } from '../../history/read/health.ts';
import { kindNamed } from '../../kube/kind-names.ts';
import { coversKind, MAX_REDACTION_RULES, parseRedactionRule } from '../../kube/redaction-rules.ts';
import type { Resource } from '../../kube/resource.ts';
import type { Services } from '../../store/services.ts';
import { ruleSetOf } from '../../wire/rule-set.ts';

type RuleChanges = NonNullable<ClusterUpdate['redact']>;

/** On AWS a forwarder asks for the rules every 30 seconds. */
const MOST_WAIT = 45 * SECOND;
const POLL_MS = 200;
/** The kind of a CRD that was just created takes a moment to be recorded. */
const NEW_KIND_WAIT = 3 * SECOND;

const kindOf = (rule: string): string => rule.split(/[/:]/, 1)[0] ?? '';

function isServed(rule: string, resources: readonly Resource[]): boolean {
  const parsed = [parseRedactionRule(rule)];
  return resources.some(({ kind }) => coversKind(parsed, kind));
}

function withFullKind(rule: string, resources: readonly Resource[]): string {
  return kindNamed(resources, kindOf(rule)) + rule.slice(kindOf(rule).length);
}

/**
 * Checks the rules, and writes `cm` as `ConfigMap`. `resources` are the cluster's. If none is known yet, only a kind's
 * own name can be right.
 */
export function checkedRules({ add, remove }: RuleChanges, resources: readonly Resource[]): RuleChanges {
  for (const rule of [...add, ...remove]) parseRedactionRule(rule);
  const full = add.map((rule) => withFullKind(rule, resources));
  for (const rule of full) {
    const kind = kindOf(rule).slice(0, 100);
    if (resources.length > 0 && !isServed(rule, resources)) {
      throw new StatusError(`a redaction rule names "${kind}", which is no kind that is recorded in this cluster`);
    }
    if (resources.length === 0 && !/^(\*|[A-Z][A-Za-z0-9]*)$/.test(kind)) {
      throw new StatusError(`nothing is recorded yet by which to look up "${kind}": write the kind, such as ConfigMap`);
    }
  }
  return { add: full, remove: remove.map((rule) => withFullKind(rule, resources)) };
}

/** As `checkedRules`, for a cluster that is known by its history. */
export async function checkedRulesFor(services: Services, name: string, asked: RuleChanges): Promise<RuleChanges> {
  for (const hasTime = timeFor(NEW_KIND_WAIT); ; await sleep(POLL_MS)) {
    const { alive, streams } = await clusterHealth(services, name);
    if (alive && asked.add.length > 0 && (await currentForwarder(services.table, name))?.redaction === undefined) {
      throw new StatusError(`the forwarder of "${name}" is of a release that cannot redact: upgrade it first`, 409);
    }
    const resources = streams.map(({ apiResource }) => apiResource);
    const areKnown = asked.add.every((rule) => isServed(withFullKind(rule, resources), resources));
    if (areKnown || !alive || !hasTime()) return checkedRules(asked, resources);
  }
}

export function nextRules({ add, remove }: RuleChanges, stored: readonly string[] = []): string[] {
  const isAmong = (rule: string, others: readonly string[]): boolean =>
    others.some((other) => isDeepStrictEqual(parseRedactionRule(rule), parseRedactionRule(other)));
  const missing = remove.find((rule) => !isAmong(rule, stored));
  if (missing !== undefined) {
    throw new StatusError(
      `there is no redaction rule ${JSON.stringify(missing.slice(0, 100))} to remove: see "tidemark cluster list". ` +
        'To redact a key that ends in "-", write it as data["key-"]',
      404,
    );
  }
  const rules = stored.filter((rule) => !isAmong(rule, remove));
  for (const rule of add) if (!isAmong(rule, rules)) rules.push(rule);
  if (rules.length > MAX_REDACTION_RULES) {
    throw new StatusError(
      `a cluster may have ${MAX_REDACTION_RULES} redaction rules, and it would have ${rules.length}`,
    );
  }
  return rules;
}

/** Whether a forwarder is running that has yet to say that it follows the cluster's rules. */
function isBehindRules(cluster: Cluster, forwarder: ForwarderStatus | undefined, now: number): boolean {
  if (forwarder === undefined || isStale(forwarder.time, forwarder, now)) return false;
  return (forwarder.redaction?.id ?? '') !== ruleSetOf(cluster.redact).id;
}

/** Waits for the forwarder to take up the rules, so that a value which is written afterwards never reaches the bus. */
export async function awaitForwarder(services: Services, cluster: Cluster, deadline: number): Promise<string[]> {
  const { table, now } = services;
  const hasTime = timeFor(Math.min(MOST_WAIT, (deadline - Date.now()) / 2));
  while (isBehindRules(cluster, await currentForwarder(table, cluster.name), now()) && hasTime()) await sleep(POLL_MS);
  const { streams } = await clusterHealth(services, cluster.name);
  const resources = streams.map(({ apiResource }) => apiResource);
  return redactionWarnings(cluster, resources, await currentForwarder(table, cluster.name), now());
}

export function redactionWarnings(
  cluster: Cluster,
  resources: readonly Resource[],
  forwarder: ForwarderStatus | undefined,
  now: number,
): string[] {
  const { redact = [] } = cluster;
  const warnings = redact
    .filter((rule) => !isServed(rule, resources))
    .map((rule) => `no kind "${kindOf(rule)}" is recorded so far: check the spelling of ${rule}`);
  if (redact.length === 0 || !isBehindRules(cluster, forwarder, now)) return warnings;
  const why = forwarder?.redaction ? 'has not taken up the redaction rules yet' : 'cannot redact, and must be upgraded';
  return [...warnings, `the forwarder ${why}. Until then, what it sends of their kinds is dropped`];
}

// The manifest that Helm stored becomes a revision without `--rollout`. It has no hooks, so none runs. Once a cluster has
// finished that revision, the next one is an upgrade there, and the fields of Helm's manifest count as Tidemark's.
import { StatusError } from '../../common/errors.ts';
import { listSome, plural } from '../../common/text.ts';
import { Name, NamespaceName, validate } from '../../common/validate.ts';
import type { Committed } from '../../contract/bundles.ts';
import type { DiffResult } from '../../contract/diff.ts';
import type { KubeClient } from '../../kube/client.ts';
import { clientFor, loadKubeconfig } from '../../kube/kubeconfig.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { route, type ApiClient } from '../api-client.ts';
import type { ClusterDiff } from '../bundles/diff-actions.ts';
import { printDiff, runDiffs } from '../bundles/diff.ts';
import { uploadManifests } from '../bundles/upload.ts';
import { reportCommit, type WaitFlags } from '../bundles/wait.ts';
import { parseManifests } from '../manifests/read.ts';
import { EXIT, note, print, report } from '../output.ts';
import { checkOnlyHelmManages, checkSameCluster, replaceableRevision } from './checks.ts';
import { handoverCommands, printHandover } from './handover.ts';
import { listRevisions, readRelease, type HelmRelease } from './release.ts';

export interface AdoptFlags extends WaitFlags {
  namespace: string;
  kubeconfig?: string;
  context?: string;
  cluster?: string;
  ignore?: string[];
  allowChanges?: boolean;
  takeOver?: boolean;
  dryRun?: boolean;
}

export async function adoptHelm(api: ApiClient, name: string, flags: AdoptFlags): Promise<void> {
  validate(Name, name, "the release's name");
  validate(NamespaceName, flags.namespace, '--namespace');
  const cluster = await api.pickCluster(flags.cluster);
  const config = loadKubeconfig(flags.kubeconfig);
  const context = config.context(flags.context).name;
  const client = clientFor(config, context);
  try {
    const release = await readRelease(client, { name, namespace: flags.namespace });
    await checkSameCluster(api, client, cluster, release);
    await adopt(api, client, release, { ...flags, cluster, context });
  } finally {
    client.close();
  }
}

async function adopt(
  api: ApiClient,
  client: KubeClient,
  release: HelmRelease,
  flags: AdoptFlags & { cluster: string; context: string },
): Promise<void> {
  const { name, namespace, revision } = release;
  const { cluster, ignore, timeout } = flags;
  const origin = `revision ${revision} of the Helm release ${namespace}/${name}`;
  const manifests = parseManifests(release.manifest, `${name}.v${revision}`);
  if (manifests.length === 0) throw new StatusError(`${origin} has no objects, and a bundle cannot be empty`);
  const message = `Adopted ${origin}`;
  const ifRevision = await replaceableRevision(api, name, cluster, message);
  const upload = (takeOver: boolean): Promise<object> =>
    uploadManifests(api, name, manifests, {
      cluster: [cluster],
      namespace,
      ignore,
      takeOver,
      ifRevision,
      message,
      timeout,
    });

  if (!flags.takeOver) checkOnlyHelmManages(release, await compare(api, name, await upload(false), flags));
  const request = await upload(true);
  const diff = await compare(api, name, request, flags);
  for (const warning of warningsOf(release)) note(`Warning: ${warning}`);
  if (flags.output === 'text' && diff.differences.length > 0) printDiff(diff);
  const refusal = refusalOf(diff, flags);
  const summary = { release: { name, namespace, revision }, clusters: [diff] };
  if (flags.dryRun || refusal !== undefined) {
    report(flags, { bundle: name, ...summary, adopted: false, refusal }, () => {
      if (refusal === undefined) print(`${name}: would adopt ${origin}, with ${plural(manifests.length, 'object')}`);
    });
    if (refusal === undefined) return;
    if (!flags.dryRun) throw new StatusError(refusal, 409);
    note(refusal);
    process.exitCode = EXIT.differences;
    return;
  }

  const [latest] = await listRevisions(client, release);
  if (latest.revision !== release.latest.revision || latest.status !== release.latest.status) {
    throw new StatusError(`Helm changed the release "${name}" meanwhile, so nothing was adopted: try again`, 409);
  }
  const committed = await api.send<Committed>('POST', route`/v1/bundles/${name}/revisions`, request);
  const handover = handoverCommands(release, manifests, flags);
  const reply = { ...committed, ...summary, adopted: true, handover };
  await reportCommit(api, { ...flags, wait: true }, reply);
  if (process.exitCode) {
    note('The adoption has not finished. Until this command succeeds, keep the release and apply no other revision.');
  } else if (flags.output === 'text') printHandover(handover);
}

async function compare(
  api: ApiClient,
  bundle: string,
  request: object,
  { timeout }: WaitFlags,
): Promise<ClusterDiff & DiffResult> {
  const [diff] = await runDiffs(api, route`/v1/bundles/${bundle}/diffs`, request, timeout);
  if (diff !== undefined && !('error' in diff)) return diff;
  throw new StatusError(`the release could not be compared with the cluster: ${diff?.error ?? 'it is gone'}`);
}

/** A write could restart a workload, reset a password or run a Job again, so none is made unless the user allows it. */
function refusalOf({ differences }: DiffResult, { allowChanges }: AdoptFlags): string | undefined {
  const named = (...actions: string[]): string =>
    listSome(differences.filter(({ action }) => actions.includes(action)).map(({ object }) => describeObject(object)));
  const [blocked, written] = [named('fail', 'skip'), named('create', 'patch', 'delete')];
  if (blocked) return `nothing was adopted, because Tidemark cannot manage ${blocked}`;
  if (!written || allowChanges) return undefined;
  return (
    `nothing was adopted, because that would write ${written}, where the cluster differs from the release. ` +
    'Bring the two into line with Helm, leave a field alone with --ignore, or pass --allow-changes'
  );
}

function warningsOf({ revision, latest, hasCrds }: HelmRelease): string[] {
  const warnings = [];
  if (latest.revision !== revision) {
    warnings.push(
      `revision ${latest.revision} is ${latest.status}, so revision ${revision} is used. Any object or field that ` +
        'only a later revision added stays, and is not managed',
    );
  }
  if (hasCrds) warnings.push("the release does not hold the chart's crds/. They join the bundle with the next --chart");
  return warnings;
}

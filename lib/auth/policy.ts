// Who may do what. lib/auth holds the tokens, and every rule about their roles and scopes. It may import bundles,
// clusters, store and the pure folders.
//
// Each use case in lib/service that acts for a token starts by calling `authorize`, so the rules do not depend on a
// route.
import { requireBundle, type Desired, type Revision } from '../bundles/bundles.ts';
import { requireCluster } from '../clusters/clusters.ts';
import { StatusError } from '../common/errors.ts';
import type { Target } from '../contract/bundles.ts';
import type { Pause, PauseScope } from '../contract/pauses.ts';
import { ROLES, type Role, type Token } from '../contract/tokens.ts';
import type { Table } from '../store/table.ts';
import { checkCluster, checkNamespace, checkUnscoped, isScoped, seesCluster, seesNamespace } from './scope.ts';

const READERS: readonly Role[] = ['viewer', 'reviewer', 'operator', 'admin'];
const REVIEWERS: readonly Role[] = ['reviewer', 'operator', 'admin'];
const WRITERS: readonly Role[] = ['operator', 'admin'];
const ADMINS: readonly Role[] = ['admin'];

interface PolicyRule {
  roles: readonly Role[];
  /**
   * What the action asks of a token that is limited to clusters or namespaces. `authorize` checks the first four.
   * The others depend on stored data, so the use case applies them once it has read that data.
   *
   *   cluster        The token includes the cluster. Each object's namespace is checked as the use case meets it.
   *   whole-cluster  The token includes the cluster, and is not limited to namespaces.
   *   sole-cluster   The token is for this cluster and no other.
   *   unscoped       The token has no limit at all.
   *   bundle         The token includes every cluster and namespace of each revision involved: see `checkCovers`.
   *   pause          The token includes everything that the pause stops: see `authorizePause`.
   *   filtered       Any token may ask, and the reply leaves out what lies outside its scope.
   */
  scope: 'cluster' | 'whole-cluster' | 'sole-cluster' | 'unscoped' | 'bundle' | 'pause' | 'filtered';
  /** How the error message names the action, when an unscoped token is needed. */
  described?: string;
  /** The action grants or ends access, so a token from a trust rule could use it to outlive its hour or its rule. */
  controlsAccess?: true;
}

const POLICY = {
  readStatus: { roles: READERS, scope: 'filtered' },
  /** List changes, read an object's history, or export. The Kubernetes read API has the same rule. */
  readHistory: { roles: READERS, scope: 'cluster' },
  /** Hide and erase an object's recorded values. */
  purgeHistory: { roles: ADMINS, scope: 'cluster' },
  readRevisions: { roles: READERS, scope: 'bundle' },
  /** Upload manifests, and ask what applying them would do. An upload that no revision uses is swept. */
  diffBundle: { roles: REVIEWERS, scope: 'bundle' },
  /** Apply, promote, roll back or delete a bundle, or ask what a rollback would do. */
  writeBundle: { roles: WRITERS, scope: 'bundle' },
  /** Pause, resume, or ask what resuming would do. */
  pause: { roles: WRITERS, scope: 'pause' },

  verifyHistory: { roles: WRITERS, scope: 'whole-cluster' },
  /** Ask for a cluster's version and APIs, which Kubernetes shows to every user who is signed in. */
  readCapabilities: { roles: REVIEWERS, scope: 'cluster' },
  /** A job's result is shown only to the token that started the job. */
  readJob: { roles: REVIEWERS, scope: 'cluster' },
  /** Run `doctor`, on the links that all clusters share and on those of one cluster. */
  diagnose: { roles: WRITERS, scope: 'filtered' },
  diagnoseCluster: { roles: WRITERS, scope: 'cluster' },
  listStampRules: { roles: READERS, scope: 'filtered' },
  writeStampRule: { roles: WRITERS, scope: 'cluster' },
  /** Read the positions of a cluster's streams and its digest key, open an epoch, or send events. */
  forward: { roles: ['forwarder'], scope: 'whole-cluster' },
  /** Take and answer a cluster's requests. They hold its Secrets, so a token that clusters share may not. */
  relay: { roles: ['forwarder'], scope: 'sole-cluster' },
  /** Send the cluster's audit events, which decide who is named for a change. */
  sendAudit: { roles: ['audit'], scope: 'whole-cluster' },

  listClusters: { roles: READERS, scope: 'filtered' },
  /** Change a cluster's retention, reset it or remove it. */
  manageCluster: { roles: ADMINS, scope: 'whole-cluster' },
  /** Values change what is written to this cluster alone, in any namespace, and never which bundles it gets. */
  setClusterValues: { roles: ADMINS, scope: 'whole-cluster' },
  // A cluster's name, access and labels decide which bundles are written to it, Secrets included. An admin of `dev`
  // could get production's bundles by adding the label `env=prod`, or by removing `env=dev` when a bundle selects
  // `env!=dev`. Every label counts, because a bundle may start to select it later.
  addCluster: { roles: ADMINS, scope: 'unscoped', described: 'adding a cluster' },
  setClusterAccess: { roles: ADMINS, scope: 'unscoped', described: "changing a cluster's access" },
  setClusterLabels: {
    roles: ADMINS,
    scope: 'unscoped',
    described: 'labels decide which bundles a cluster gets, so changing them',
  },

  /** An audit token lies in a file on the control plane, and is good for nothing but sending events. */
  readOwnToken: { roles: ROLES.filter((role) => role !== 'audit'), scope: 'filtered' },
  manageTokens: { roles: ADMINS, scope: 'unscoped', controlsAccess: true },
  manageTrust: { roles: ADMINS, scope: 'unscoped', controlsAccess: true },
  /** A receiver is told of every cluster and namespace, for as long as it exists. */
  manageReceivers: { roles: ADMINS, scope: 'unscoped', controlsAccess: true },
} as const satisfies Record<string, PolicyRule>;

type Action = keyof typeof POLICY;
type ClusterAction = {
  [A in Action]: (typeof POLICY)[A]['scope'] extends 'cluster' | 'whole-cluster' | 'sole-cluster' ? A : never;
}[Action];

export function rolesFor(action: Action): readonly Role[] {
  return POLICY[action].roles;
}

/** Throws a 403 unless the token may take the action. The compiler demands the cluster where the rule needs one. */
export function authorize(token: Token, action: Exclude<Action, ClusterAction>): void;
export function authorize(token: Token, action: ClusterAction, cluster: string): void;
export function authorize(token: Token, action: Action, cluster?: string): void {
  const { roles, scope, described, controlsAccess }: PolicyRule = POLICY[action];
  checkRole(token, roles);
  if (cluster !== undefined) checkCluster(token, cluster);
  if (scope === 'whole-cluster') checkNamespace(token, undefined);
  if (scope === 'sole-cluster' && !isForOneCluster(token)) {
    throw new StatusError('the relay needs a token that is for this cluster alone', 403);
  }
  if (scope === 'unscoped') checkUnscoped(token, described);
  if (controlsAccess && token.trust !== undefined)
    throw new StatusError(
      'a token from "login --oidc" cannot manage tokens or trust rules, or receivers of notifications',
      403,
    );
}

/** Whatever else it must pass, only such a token may reach a cluster's relay. */
export function isForOneCluster(token: Token): boolean {
  return token.clusters?.length === 1;
}

export function checkRole(token: Token, roles: readonly Role[]): void {
  if (roles.includes(token.role)) return;
  throw new StatusError(`this needs the role ${roles.join(' or ')}, and the token's is ${token.role}`, 403);
}

/**
 * An operator or an admin may pause or resume whatever lies wholly within the token's scope:
 *
 *   a bundle               →  the token includes every cluster and namespace of the current revision
 *   a bundle in a cluster  →  it includes that cluster, and every namespace of the current revision
 *   a cluster              →  it includes that cluster, and is not limited to namespaces
 *   everything             →  it has no limit at all
 *
 * A selector may match any cluster, so a bundle that has one needs a token for all clusters. Anyone who may annotate an
 * object in the cluster can also pause that object, with no token: see `isPausedByAnnotation`.
 */
export async function authorizePause(table: Table, token: Token, { cluster, bundle }: PauseScope): Promise<void> {
  authorize(token, 'pause');
  if (cluster !== undefined) {
    checkCluster(token, cluster);
    await requireCluster(table, cluster);
  }
  if (bundle !== undefined) checkCovers(token, await requireBundle(table, bundle), cluster);
  else if (cluster !== undefined) checkNamespace(token, undefined);
  else checkUnscoped(token);
}

export function visiblePauses(
  token: Token,
  pauses: readonly Pause[],
  seesBundle: (bundle: string) => boolean,
): Pause[] {
  return pauses.filter(
    ({ cluster, bundle }) =>
      (cluster === undefined || seesCluster(token, cluster)) &&
      (bundle === undefined || !isScoped(token) || seesBundle(bundle)),
  );
}

/** Whether the token's scope includes every cluster and namespace that the revision writes to. */
export function covers(token: Token, { target, namespaces }: Pick<Desired, 'target' | 'namespaces'>): boolean {
  return coversTarget(token, target) && (namespaces ?? [undefined]).every((name) => seesNamespace(token, name));
}

/** A selector may match any cluster in the future, so only a token for all clusters covers one. */
function coversTarget(token: Token, target: Target): boolean {
  return 'clusters' in target
    ? target.clusters.every((name) => seesCluster(token, name))
    : token.clusters === undefined;
}

/** Throws a 403 unless the token covers the revision. With `onlyCluster`, the revision's other clusters do not count. */
export function checkCovers(token: Token, revision: Revision | undefined, onlyCluster?: string): void {
  if (revision === undefined) return;
  const target = onlyCluster === undefined ? revision.target : { clusters: [onlyCluster] };
  if (covers(token, { target, namespaces: revision.namespaces })) return;
  throw new StatusError(`the bundle "${revision.bundle}" reaches beyond this token's clusters or namespaces`, 403);
}

/** Throws a 403 unless the token may give a new revision this target. */
export function checkTarget(token: Token, target: Target): void {
  if ('clusters' in target) for (const name of target.clusters) checkCluster(token, name);
  else if (!coversTarget(token, target))
    throw new StatusError('a token that is limited to clusters must name them', 403);
}

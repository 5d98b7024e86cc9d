import { auditRoutes } from './audit.ts';
import { bundleRoutes } from './bundles.ts';
import { changeRoutes } from './changes/routes.ts';
import { clusterRoutes } from './clusters.ts';
import { doctorRoutes } from './doctor.ts';
import { forwarderRoutes } from './forwarder.ts';
import type { Route } from './http.ts';
import { kubeRoutes } from './kube/routes.ts';
import { purgeRoutes } from './purges.ts';
import { receiverRoutes } from './receivers.ts';
import { relayRoutes } from './relay.ts';
import { stampRoutes } from './stamps.ts';
import { tokenRoutes } from './tokens.ts';
import { trustRoutes } from './trust.ts';

/** The router uses the first route that matches. */
export const routes: readonly Route[] = [
  ...kubeRoutes,
  ...clusterRoutes,
  ...changeRoutes,
  ...purgeRoutes,
  ...forwarderRoutes,
  ...relayRoutes,
  ...auditRoutes,
  ...bundleRoutes,
  ...stampRoutes,
  ...tokenRoutes,
  ...trustRoutes,
  ...receiverRoutes,
  ...doctorRoutes,
];

// This folder turns a bundle's sources into manifests. It runs the user's own kustomize and helm.
import { StatusError } from '../../common/errors.ts';
import type { Target } from '../../contract/bundles.ts';
import type { ApiClient } from '../api-client.ts';
import { unbuiltWarnings } from '../manifests/hints.ts';
import { joinManifests, readManifests, parseInputs, type Manifest } from '../manifests/read.ts';
import { capabilitiesOf, type SharedCapabilities } from './capabilities.ts';
import { withoutLateInstallHooks } from './chart-hooks.ts';
import { describeChart, renderChart } from './helm.ts';
import { buildKustomization, type Rendering } from './kustomize.ts';
import type { ChartSource, KustomizeSource, ManifestSource } from './types.ts';
import { describeUnstable } from './unstable.ts';

export interface LoadFlags {
  sources: ManifestSource[];
  /** The bundle file. It is skipped in a folder of manifests. */
  config?: string;
  namespace?: string;
  createOnly?: string[];
  timeout: number;
}

export interface LoadSettings {
  /** This is called only if there is a chart. */
  target: () => Promise<Target>;
  /** Render twice, and warn if the results differ. */
  checkStable: boolean;
  /** There is no rollout to run hooks. */
  hooksArePlain?: boolean;
  warn: (warning: string) => void;
  /** Takes a renderer's own warnings. They may quote a password, so they must stay out of a pull request's comment. */
  passOn: (line: string) => void;
}

export async function loadSources(
  api: ApiClient,
  bundle: string,
  { sources, config, namespace = 'default', createOnly = [], timeout }: LoadFlags,
  { target, checkStable, hooksArePlain, warn, passOn }: LoadSettings,
): Promise<Manifest[]> {
  if (sources.flatMap((one) => (one.type === 'path' ? one.paths : [])).filter((path) => path === '-').length > 1) {
    throw new StatusError('standard input ("-") can be read only once');
  }
  let shared: SharedCapabilities | undefined;
  const render = async (source: KustomizeSource | ChartSource): Promise<Rendering> => {
    if (source.type === 'kustomize') return buildKustomization(source, timeout);
    if (shared === undefined) {
      shared = await capabilitiesOf(api, await target(), timeout);
      shared.warnings.forEach(warn);
    }
    return renderChart(source, { name: bundle, namespace, capabilities: shared.capabilities }, timeout);
  };
  const load = async (source: ManifestSource): Promise<Manifest[]> => {
    if (source.type === 'path') {
      unbuiltWarnings(source.paths).forEach(warn);
      return readManifests(source.paths, config);
    }
    const { inputs, warnings } = await render(source);
    warnings.forEach(passOn);
    let manifests = parseInputs(inputs);
    if (source.type === 'chart' && hooksArePlain) {
      manifests = await withoutLateInstallHooks(api, { bundle, namespace }, manifests, warn);
    }
    if (manifests.length === 0) {
      const name = source.type === 'chart' ? describeChart(source) : source.folder;
      throw new StatusError(`${name} rendered no objects. If that is meant, take it out of the bundle's sources`);
    }
    if (checkStable) {
      const again = parseInputs((await render(source)).inputs);
      describeUnstable(manifests, again, createOnly, shared?.capabilities.resources ?? []).forEach(warn);
    }
    return manifests;
  };

  const loaded: Manifest[][] = [];
  for (const source of sources) {
    try {
      loaded.push(await load(source));
    } catch (error) {
      if (source.place === undefined || !(error instanceof StatusError)) throw error;
      throw new StatusError(`${source.place}: ${error.message}`, error.code);
    }
  }
  return joinManifests(loaded.flat());
}

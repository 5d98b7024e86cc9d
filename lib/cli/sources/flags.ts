import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { repeated } from '../options.ts';
import type { ChartSource, ManifestSource } from './types.ts';

export interface SourceFlags {
  filename?: string[];
  kustomize?: string[];
  chart?: string;
  values?: string[];
  set?: string[];
  version?: string;
}

export function withSourceFlags(command: Command): Command {
  return command
    .option('-f, --filename <path>', 'a file, a folder, or - for standard input; may repeat', repeated)
    .option('-k, --kustomize <folder>', 'build this with kustomize, or with kubectl; may repeat', repeated)
    .option('--chart <ref>', 'render this chart with helm, as a release that is named as the bundle')
    .option('--values <file>', "the chart's values; may repeat", repeated)
    .option('--set <key=value>', 'a value of the chart, as for helm; may repeat', repeated)
    .option('--version <version>', "the chart's version");
}

/** `-f`, `-k` and `--chart` replace a bundle file's sources. `--values`, `--set` and `--version` add to the one chart. */
export function chooseSources(flags: SourceFlags, fromFile: ManifestSource[]): ManifestSource[] {
  const { filename, kustomize = [], chart, values = [], set = [], version } = flags;
  // An unset shell variable gives an empty value, which would mean the working folder or the latest version.
  for (const [name, value] of Object.entries({ kustomize, chart, values, version })) {
    if ([value].flat().includes('')) throw new StatusError(`--${name} needs a value`);
  }
  const given: ManifestSource[] = [
    ...(filename === undefined ? [] : [{ type: 'path' as const, paths: filename }]),
    ...kustomize.map((folder) => ({ type: 'kustomize' as const, folder })),
    ...(chart === undefined ? [] : [chartAt(chart)]),
  ];
  const sources = given.length > 0 ? given : fromFile;
  if (values.length + set.length === 0 && version === undefined) return sources;

  const charts = sources.filter(({ type }) => type === 'chart').length;
  if (charts !== 1) {
    const problem = charts === 0 ? 'there is none: pass --chart' : `the bundle file has ${charts}: set them there`;
    throw new StatusError(`--values, --set and --version are for one chart, and ${problem}`);
  }
  return sources.map((source) =>
    source.type === 'chart'
      ? {
          ...source,
          values: [...source.values, ...values],
          set: [...source.set, ...set],
          version: version ?? source.version,
        }
      : source,
  );
}

function chartAt(ref: string): ChartSource {
  return { type: 'chart', ref, isLocal: existsSync(ref), values: [], set: [], setJson: [], version: undefined };
}

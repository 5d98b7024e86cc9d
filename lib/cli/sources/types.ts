/** Where some of a bundle's manifests come from. Paths are right from the working folder. */
export type ManifestSource = PathSource | KustomizeSource | ChartSource;

interface Placed {
  /** Where a bundle file names the source, as `file:line`. */
  place?: string;
}

interface PathSource extends Placed {
  type: 'path';
  paths: string[];
}

export interface KustomizeSource extends Placed {
  type: 'kustomize';
  folder: string;
}

export interface ChartSource extends Placed {
  type: 'chart';
  ref: string;
  /** Whether `ref` is a path. If not, helm fetches the chart. */
  isLocal: boolean;
  values: string[];
  /** These are KEY=VALUE, for helm's `--set`. They override `setJson`. */
  set: string[];
  setJson: string[];
  version: string | undefined;
}

/** The files and folders that a bundle is read from, including its bundle file. */
export function localPathsOf({ sources, config }: { sources: ManifestSource[]; config?: string }): string[] {
  const paths = sources.flatMap((source) => {
    if (source.type === 'chart') return [...(source.isLocal ? [source.ref] : []), ...source.values];
    return source.type === 'path' ? source.paths : [source.folder];
  });
  return config === undefined ? paths : [...paths, config];
}

// The keys of a bundle file. The reader checks values against these schemas, and tidemark.schema.json is made from
// them. The reader keeps every scalar as the text that was written, but an editor sees numbers and booleans, so the
// schemas admit both.
import * as v from 'valibot';

const cased = (words: string[]): string[] =>
  words.flatMap((word) => [word, word.toUpperCase(), word.charAt(0).toUpperCase() + word.slice(1)]);

export const YES = cased(['true', 'yes', 'on']);
const NO = cased(['false', 'no', 'off']);

const SCALARS = [v.pipe(v.string(), v.nonEmpty('is empty')), v.number(), v.boolean()];
const Scalar = v.union(SCALARS, 'takes one value');
const Selector = v.union(SCALARS, 'takes a selector as text, such as tier=web,env=prod');
const Switch = v.union([v.boolean(), v.picklist([...YES, ...NO])], 'takes true or false');
const LIST = 'takes a value or a list of values. Put an entry in quotes if it has ": " in it';
const List = v.union([Scalar, v.array(Scalar)], LIST);
const FilledList = v.union([Scalar, v.pipe(v.array(Scalar), v.nonEmpty('is an empty list'))], LIST);
const Assignments = v.union(
  [List, v.record(v.string(), v.unknown())],
  'takes a list of KEY=VALUE, or a mapping of keys to values',
);

function key(schema: v.GenericSchema, description: string): v.GenericSchema {
  return v.optional(v.pipe(schema, v.description(description)));
}

const CHART_KEYS = {
  chart: key(Scalar, 'A chart for helm to render: a path, REPO/NAME, or an oci:// or https:// address.'),
  values: key(List, "Files with the chart's values. A later file overrides an earlier one."),
  set: key(Assignments, "The chart's values, as a list of KEY=VALUE or as a mapping. They override the files."),
  version: key(Scalar, 'The version of a chart that comes from a repository.'),
};

export const SOURCE_KEYS = {
  path: key(Scalar, 'A file or a folder of manifests.'),
  kustomize: key(Scalar, 'A folder for kustomize to build.'),
  ...CHART_KEYS,
};

/** A source has exactly one of these. */
export const SOURCE_TYPES = ['path', 'kustomize', 'chart'];
/** These keys need `chart` beside them. */
export const CHART_SETTINGS = ['values', 'set', 'version'];

const Source = v.union([Scalar, v.strictObject(SOURCE_KEYS)]);
const CLUSTERS = 'The clusters to write to. It may be left out when there is only one.';
const STAGES = 'Label selectors, in the order in which their clusters get a revision.';

export const FILE_KEYS = {
  $schema: key(Scalar, 'Where an editor finds this schema. Tidemark does not read it.'),
  bundle: key(Scalar, "The bundle's name, which is also the release's name for a chart."),
  sources: key(
    v.union([Source, v.pipe(v.array(Source), v.nonEmpty())]),
    'Where the manifests come from. Paths are relative to this file.',
  ),
  filename: key(FilledList, 'Files or folders of manifests, in place of sources.'),
  kustomize: key(FilledList, 'Folders for kustomize to build, in place of sources.'),
  ...CHART_KEYS,
  clusters: key(FilledList, CLUSTERS),
  cluster: key(FilledList, `${CLUSTERS} The same as clusters.`),
  clusterSelector: key(Selector, 'Write to every cluster with these labels, now or later.'),
  namespace: key(Scalar, 'The namespace of objects that name none, and of a release. Default: default.'),
  prune: key(Switch, 'Delete the objects that the bundle no longer names.'),
  allowDelete: key(List, 'The guarded kinds, such as Namespace, that prune or recreate may delete.'),
  maxPrune: key(
    Scalar,
    'Refuse to delete more than N objects, or P% of the bundle, in a cluster. Default: 50%, past five objects.',
  ),
  observe: key(Switch, 'Report drift, and write nothing.'),
  ignore: key(List, 'Fields to leave to others, as KIND[/NAME]:PATH.'),
  strict: key(Switch, 'Also remove the fields that people add by hand.'),
  recreate: key(List, 'Objects to delete and create if a change is refused as immutable, as KIND[/NAME].'),
  createOnly: key(List, 'Objects to write only when they are absent, as KIND[/NAME].'),
  substitute: key(Switch, 'Fill in ${cluster.name}, ${cluster.labels.KEY} and ${cluster.values.KEY}.'),
  takeOver: key(Switch, 'Manage objects even if Helm, Argo CD or Flux does.'),
  revisionHistoryLimit: key(Scalar, 'Delete all but this many earlier revisions. Default: keep all.'),
  rollout: key(Switch, 'Write in order of health: hooks, each wave, then the prune. Default: true, unless observing.'),
  waitHealthy: key(Switch, 'Watch until the revision is healthy, and exit 1 if it fails.'),
  healthTimeout: key(Scalar, 'How long a cluster may wait at one step, such as 10m.'),
  stages: key(List, STAGES),
  stage: key(List, `${STAGES} The same as stages.`),
  soak: key(Scalar, 'How long a stage must stay healthy before it ends, such as 5m.'),
  manual: key(Switch, 'Start each later stage only at "tidemark promote".'),
  rollbackOnFailure: key(Switch, 'On failure, go back to the last revision that finished.'),
  healthyWhen: key(List, 'When an object is healthy, as KIND[/NAME]:CEL.'),
  degradedWhen: key(List, 'When an object has failed, as KIND[/NAME]:CEL.'),
  ifRevision: key(Scalar, 'Refuse to apply unless this is the current revision; 0 if there must be none.'),
  message: key(Scalar, 'Text that is kept with the revision.'),
  wait: key(Switch, 'Wait until every object is written or has failed, or for the rollout.'),
  timeout: key(Scalar, 'How long the command waits, such as 10m.'),
  output: key(v.picklist(['text', 'json'], 'takes text or json'), 'The format of the report.'),
};

export const BundleFileSchema = v.strictObject(FILE_KEYS);

/** The keys that are the plural of a flag. */
export const PLURALS: Record<string, string> = { clusters: 'cluster', stages: 'stage' };

/** Pairs of keys that a file cannot have together. */
export const EXCLUSIVE_KEYS: [string, string][] = [
  ...Object.entries(PLURALS),
  ['clusters', 'clusterSelector'],
  ['cluster', 'clusterSelector'],
  ...['filename', 'kustomize', 'chart', ...CHART_SETTINGS].map((name): [string, string] => ['sources', name]),
];

import { closest } from 'fastest-levenshtein';
import * as v from 'valibot';
import { CHART_SETTINGS, FILE_KEYS } from './schema.ts';
import { plainOf, quoteKey, refuseAt, type Setting } from './tree.ts';

const STEERS_TOKEN = 'whoever can edit the file could send your token elsewhere';
const REFUSED = new Map([
  ['token', 'the file is kept in a repository. Set TIDEMARK_TOKEN, or run "tidemark login"'],
  ['endpoint', `${STEERS_TOKEN}. Set TIDEMARK_ENDPOINT, or run "tidemark login"`],
  ['caFile', `${STEERS_TOKEN}. Set TIDEMARK_CA_FILE`],
  ['config', 'one file cannot include another'],
  ['apiVersion', 'this looks like a manifest, which goes under "sources" or after -f'],
]);

/** Words that people bring from other tools, and that are not spelled like the key that they mean. */
const MEANT = new Map([
  ['name', 'bundle'],
  ['release', 'bundle'],
  ['selector', 'clusterSelector'],
  ['helm', 'chart'],
  ['valuefiles', 'values'],
  ['valuesfiles', 'values'],
  ['file', 'path'],
  ['filename', 'path'],
  ['path', 'sources'],
]);

/** Checks that each key of a mapping is known, and that its value has the right form. */
export function checkKeys(entries: Map<string, Setting>, schemas: Record<string, v.GenericSchema>): void {
  for (const [key, setting] of entries) {
    const schema = Object.hasOwn(schemas, key) ? schemas[key] : undefined;
    if (schema === undefined) refuseAt(setting, describeUnknown(key, Object.keys(schemas)));
    // An empty value is often a variable that was not filled in, and a default in its place could be a wrong write.
    if (setting.value === null) refuseAt(setting, `${key} has no value: give it one, or remove the key`);
    // Each source is checked by itself, so that an error has its line.
    if (key === 'sources') continue;
    const [issue] = v.safeParse(schema, plainOf(setting)).issues ?? [];
    if (issue !== undefined) refuseAt(setting, `${key} ${issue.message}`);
  }
}

export function checkChartSettings(entries: Map<string, Setting>): void {
  for (const key of entries.has('chart') ? [] : CHART_SETTINGS) {
    const setting = entries.get(key);
    if (setting !== undefined) refuseAt(setting, `${key} is for a chart, and there is no "chart" beside it`);
  }
}

function describeUnknown(key: string, known: string[]): string {
  const reason = REFUSED.get(key);
  if (reason !== undefined) return `${key} cannot be in a bundle file: ${reason}`;
  const bare = (text: string): string => text.slice(0, 60).toLowerCase().replace(/[-_ ]/g, '');
  const outer = Object.keys(FILE_KEYS).find((one) => bare(one) === bare(key) && !known.includes(one));
  if (outer !== undefined && !MEANT.has(outer))
    return `${outer} is for the whole bundle: move it out of "sources", to the top level`;
  const nearest = closest(bare(key), known.map(bare));
  const meant = known.find((one) => one === MEANT.get(bare(key))) ?? known.find((one) => bare(one) === nearest);
  return `unknown key ${quoteKey(key)}: did you mean "${meant}"?`;
}

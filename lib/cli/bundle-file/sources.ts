import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import type { ChartSource, ManifestSource } from '../sources/types.ts';
import { checkChartSettings, checkKeys } from './keys.ts';
import { SOURCE_KEYS, SOURCE_TYPES } from './schema.ts';
import { itemsOf, refuseAt, textOf, type Setting } from './tree.ts';

/** Returns the sources of the bundle file `file`, with paths that are right from the working folder. */
export function sourcesIn(entries: Map<string, Setting>, file: string): ManifestSource[] {
  const sources = entries.get('sources');
  if (sources === undefined) return sourcesOf(entries, file);
  if (itemsOf(sources).length === 0) refuseAt(sources, 'sources is an empty list');
  return itemsOf(sources).flatMap((item) => {
    const keys = item.value instanceof Map ? item.value : new Map([['path', item]]);
    checkKeys(keys, SOURCE_KEYS);
    const types = SOURCE_TYPES.filter((type) => keys.has(type));
    if (types.length === 0) refuseAt(item, 'a source needs one of path, kustomize or chart');
    if (types.length > 1) refuseAt(item, `this source has ${types.join(' and ')}: start each one with its own "-"`);
    return sourcesOf(keys, file);
  });
}

function sourcesOf(keys: Map<string, Setting>, file: string): ManifestSource[] {
  checkChartSettings(keys);
  const chart = keys.get('chart');
  return [
    ...itemsOf(keys.get('path') ?? keys.get('filename')).map((item): ManifestSource => ({
      type: 'path',
      paths: [item.value === '-' ? '-' : pathOf(item, file)],
      place: item.place,
    })),
    ...itemsOf(keys.get('kustomize')).map((item): ManifestSource => ({
      type: 'kustomize',
      folder: pathOf(item, file),
      place: item.place,
    })),
    ...(chart === undefined ? [] : [chartOf(chart, keys, file)]),
  ];
}

function pathOf(setting: Setting, file: string): string {
  const path = textOf(setting);
  if (/^https?:\/\//.test(path)) refuseAt(setting, 'a URL cannot be read: download it, and give its path');
  return isAbsolute(path) ? path : join(dirname(file), path);
}

function chartOf(chart: Setting, keys: Map<string, Setting>, file: string): ChartSource {
  const ref = textOf(chart);
  const isLocal = isAbsolute(ref) || /^\.\.?([/\\]|$)/.test(ref) || existsSync(join(dirname(file), ref));
  // Helm tries a reference as a path first, so it would render a folder that the file does not mean.
  if (!isLocal && existsSync(ref)) {
    refuseAt(chart, `${ref} is in the working folder, but paths are relative to the bundle file`);
  }
  const version = keys.get('version');
  const source: ChartSource = {
    type: 'chart',
    ref: isLocal ? pathOf(chart, file) : ref,
    isLocal,
    values: itemsOf(keys.get('values')).map((item) => pathOf(item, file)),
    set: [],
    setJson: [],
    version: version && textOf(version),
    place: chart.place,
  };
  const set = keys.get('set');
  if (set?.value instanceof Map) for (const [key, setting] of set.value) assign(source, key, setting);
  else source.set = itemsOf(set).map(assignmentOf);
  return source;
}

function assignmentOf(item: Setting): string {
  return textOf(item).includes('=') ? textOf(item) : refuseAt(item, 'an entry of set is not KEY=VALUE');
}

/**
 * A key directly under `set` is a path, as for `helm --set`. Keys below it are names, as in a values file:
 *
 *   replicas: 3                 →  --set replicas=3
 *   image.tag: "3"              →  --set-json image.tag="3", which keeps it text
 *   labels: {a.io/b: [x]}       →  --set labels.a\.io/b[0]=x
 */
function assign(chart: ChartSource, path: string, setting: Setting): void {
  const { value, isQuoted } = setting;
  // A values file reads `no` as false. `helm --set` keeps it as text, which a template's `if` takes for true.
  if (!isQuoted && typeof value === 'string' && /^(y|yes|on|n|no|off)$/i.test(value)) {
    refuseAt(setting, `set: ${value} could be a switch or text: write true or false, or put it in quotes`);
  }
  if (value instanceof Map) {
    if (value.size === 0) chart.setJson.push(`${path}={}`);
    for (const [key, child] of value) assign(chart, `${path}.${key.replace(/[\\.,=[]/g, '\\$&')}`, child);
  } else if (Array.isArray(value)) {
    if (value.length === 0) chart.setJson.push(`${path}=[]`);
    for (const [i, child] of value.entries()) assign(chart, `${path}[${i}]`, child);
  } else if (isQuoted) chart.setJson.push(`${path}=${JSON.stringify(value)}`);
  else chart.set.push(`${path}=${(value ?? 'null').replace(/[\\,]/g, '\\$&')}`);
}

import type { EvidenceChange, EvidenceEvent, EvidencePod, RolloutEvidence } from '../../contract/evidence.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { indented, line, type Line } from './lines.ts';

export function evidenceLines(cluster: string, { changes, pods, events, notes }: RolloutEvidence): Line[] {
  const section = (title: string, lines: Line[]): Line[] =>
    lines.length === 0 ? [] : [line(title, 'bold'), ...indented(lines)];
  return [
    ...section(`What it changed in ${cluster}:`, changes.flatMap(changeLines)),
    ...section(
      'Failing pods:',
      pods.map(({ namespace, name, reason }) => line(`${namespace}/${name}: ${reason}`)),
    ),
    ...section('Events:', events.map(eventLine)),
    ...section(
      'Not shown:',
      notes.map((text) => line(text, 'yellow')),
    ),
    ...section('To see the pods as they were:', kubectlLines(cluster, pods)),
  ];
}

function changeLines({ object, action, fields, moreFields }: EvidenceChange): Line[] {
  const texts = fields.map(({ path, old, new: now }) =>
    old === undefined && now === undefined ? path : `${path}: ${old ?? '(none)'} → ${now ?? '(none)'}`,
  );
  if (moreFields > 0) texts.push(`and ${moreFields} more`);
  return [line(`${describeObject(object)} was ${action}`), ...indented(texts.map((text) => line(text)))];
}

function eventLine({ object, type, reason, message, count }: EvidenceEvent): Line {
  const times = count > 1 ? ` (${count} times)` : '';
  return line(
    `${type} ${reason}, ${describeObject(object)}: ${message}${times}`,
    type === 'Warning' ? 'yellow' : undefined,
  );
}

function kubectlLines(cluster: string, pods: readonly EvidencePod[]): Line[] {
  const commands = pods.map(
    ({ namespace, resourceVersion }) =>
      `tidemark kubectl --cluster ${cluster} --at ${resourceVersion} -- get pods -n ${namespace}`,
  );
  return [...new Set(commands)].map((text) => line(text, 'cyan'));
}

// Says what is wrong with an object, and which of that is news. These functions are pure.
import { readDriftReason } from '../patch/drift-reason.ts';
import type { NotifiedEvent, Topic } from '../contract/notify.ts';
import type { ObjectRecord } from '../inventory/records.ts';
import { valuelessPaths } from '../notices/paths.ts';
import type { ObjectHealth } from '../reconcile/recorded-health.ts';

export interface Trouble extends Pick<NotifiedEvent, 'state' | 'fields' | 'deleted'> {
  /** It is news if one of these has not been told. */
  marks: string[];
}

/** `unsure` is neither trouble nor a recovery, as while a failed write is tried again. */
export type TroubleFinding = Trouble | 'fine' | 'unsure';
export type ToldMarks = Partial<Record<Topic, string[]>>;

export function driftIn({ status: { state, reason = '' } }: ObjectRecord): TroubleFinding {
  if (state === 'InSync') return 'fine';
  if (state !== 'Drifted' && state !== 'Contested' && state !== 'Paused') return 'unsure';
  const { paths, deleted } = readDriftReason(reason, state === 'Contested');
  if (state === 'Paused' && paths === undefined && !deleted) return 'fine';
  const fields = valuelessPaths(paths ?? '');
  const seen = state === 'Contested' ? state : 'Drifted';
  const marks = (fields.length > 0 ? fields : ['']).map((field) => `${seen} ${field}`);
  return { state: seen, marks, ...(deleted ? { deleted } : { fields }) };
}

/** A new manifest that fails too is news. Another error for the same one is not. */
export function failureIn({ status: { state }, desiredHash = '' }: ObjectRecord): TroubleFinding {
  if (state === 'Failed') return { state, marks: [desiredHash] };
  return state === 'Pending' || state === 'Unknown' ? 'unsure' : 'fine';
}

/** A pod that crashes is Progressing between its crashes, so only health ends the trouble. */
export function degradationIn({ desiredHash = '' }: ObjectRecord, { state, podsFail }: ObjectHealth): TroubleFinding {
  if (state === 'Degraded') return { state, marks: [desiredHash] };
  if (podsFail) return { state: 'PodsFailing', marks: [desiredHash] };
  return state === 'Healthy' || state === 'Unjudged' ? 'fine' : 'unsure';
}

export function newsIn(
  findings: readonly (readonly [Topic, TroubleFinding])[],
  told: ToldMarks = {},
): { marks: ToldMarks | undefined; news: [Topic, Omit<Trouble, 'marks'>][] } {
  const marks: ToldMarks = {};
  const news: [Topic, Omit<Trouble, 'marks'>][] = [];
  for (const [topic, finding] of findings) {
    if (finding === 'unsure' && told[topic] !== undefined) marks[topic] = told[topic];
    if (typeof finding === 'string') continue;
    const { marks: found, ...trouble } = finding;
    marks[topic] = found;
    if (found.some((mark) => !told[topic]?.includes(mark))) news.push([topic, trouble]);
  }
  return { marks: Object.keys(marks).length > 0 ? marks : undefined, news };
}

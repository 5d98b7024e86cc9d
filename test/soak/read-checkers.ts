// P1's checkers: what history gives by version, by time and in a watch is right, or refused with cause.
import { isDeepStrictEqual } from 'node:util';
import jsonPatch from 'fast-json-patch';
import type { Verdict } from './checkers.ts';
import { versionOf, type WatchEvent } from './events.ts';
import { REDACTED_KEY, type Body } from './objects.ts';
import type { Standing } from './shelf.ts';

export interface Read extends Standing {
  /** The API server's own exact LIST. */
  truth: Body;
  /** 0 if there was no whole answer. */
  status: number;
  body: Body;
}

export function checkRead({ truth, status, body, ...standing }: Read): Verdict {
  const what = `the ${truth.kind} at ${truth.metadata.resourceVersion}`;
  if (status !== 200) return checkRefusal(what, status, body?.message, standing);
  return standing.mustBeLost ? outlived(what) : compareLists(what, body, truth);
}

export interface ReadByTime extends Read {
  path: string;
  /** History had served this version before the time. */
  atLeast: number;
  /** The server had got no further than this just after the time. */
  atMost: number;
  warning?: string;
}

/** `truth` is the server's LIST at the version that Tidemark gave, if the server still had it. */
export function checkMoment(read: ReadByTime): Verdict {
  const { path, status, body, truth, atLeast, atMost, warning = '' } = read;
  const wasDeleted = status === 404 && path.includes('widgets') && read.mayBeLost && !read.atRest;
  if (wasDeleted) return { fine: '404 while the CRD was gone' };
  if (status !== 200) return checkRefusal(path, status, body?.message, read);
  if (read.mustBeLost) return outlived(path);
  const version = Number(body.metadata.resourceVersion);
  const [wasAway, wasClockWrong] = [warning.includes('was away'), warning.includes('clock was wrong')];
  if (!wasClockWrong && (version > atMost || (version < atLeast && !wasAway))) {
    return { wrong: `${path} is at ${version}, not from ${atLeast} to ${atMost}, with the warning "${warning}"` };
  }
  const verdict = truth === undefined ? { fine: 'at a right version' } : compareLists(path, body, truth);
  return 'fine' in verdict && (wasAway || wasClockWrong) ? { fine: 'with a warning' } : verdict;
}

export interface Watch extends Standing {
  path: string;
  /** The server's own watch from the same version. It is not empty. */
  truth: WatchEvent[];
  events: WatchEvent[];
}

/** The events are the server's, in its order. They may stop early only for a reason that a read could be refused for. */
export function checkWatch({ path, truth, events, ...standing }: Watch): Verdict {
  const what = `the watch of ${path}`;
  const error = events.find(({ type }) => type === 'ERROR')?.object;
  const changes = events.filter(({ type }) => type !== 'ERROR');
  const given = changes.slice(0, truth.length);
  const last = Math.max(...truth.map(versionOf));
  const comparable = (some: WatchEvent[]): object[] =>
    some.map(({ type, object }) => ({ type, object: comparableAs(object.kind, object) }));
  const [got, wanted] = [comparable(given), comparable(truth.slice(0, given.length))];
  if (!isDeepStrictEqual(got, wanted) || changes.slice(truth.length).some((event) => versionOf(event) <= last)) {
    const [ours, theirs] = [changes, truth].map((all) => all.map((one) => `${one.type}@${versionOf(one)}`).join(' '));
    return { wrong: `${what} differs from the server's${firstDifference(got, wanted)}: ${ours}, against ${theirs}` };
  }
  if (standing.mustBeLost && given.length > 0) return outlived(what);
  if (given.length === truth.length) return { fine: 'right' };
  if (error?.message?.includes('a value was purged')) return { fine: '410 at a purge' };
  const message = error?.message ?? `it ended after ${given.length} of ${truth.length} events`;
  return checkRefusal(what, error?.code ?? 0, message, standing);
}

/** A watch that was open while etcd was restored ends with a 410, and gives nothing of the new epoch. */
export function checkWatchEnded(events: WatchEvent[]): Verdict {
  const said = events.map((event) => `${event.type}@${event.object.code ?? versionOf(event)}`).join(' ');
  return said === 'ERROR@410' ? { fine: '410 at a new epoch' } : { wrong: `a watch across a restore gave "${said}"` };
}

function checkRefusal(what: string, status: number, message: string, standing: Standing): Verdict {
  if (status === 410 && standing.mustBeLost) return { fine: '410 past the retention' };
  if (status === 410)
    return standing.mayBeLost ? { fine: '410' } : { wrong: `${what} is a 410 without cause: ${message}` };
  if (standing.atRest || ![0, 500, 504].includes(status)) return { wrong: `${what} is a ${status}: ${message}` };
  return { fine: status === 504 ? '504' : '500 or cut off' };
}

function outlived(what: string): Verdict {
  return { wrong: `${what} is still served, long after its retention` };
}

function compareLists(what: string, list: Body, truth: Body): Verdict {
  const comparable = ({ kind, metadata, items }: Body): object => ({
    version: metadata.resourceVersion,
    items: items.map((item: Body) => comparableAs(kind.replace(/List$/, ''), item)),
  });
  const [got, wanted] = [comparable(list), comparable(truth)];
  if (isDeepStrictEqual(got, wanted)) return { fine: 'right' };
  const [ours, theirs] = [list, truth].map(({ items }) =>
    items.map(({ metadata }: Body) => `${metadata.name}@${metadata.resourceVersion}`).join(' '),
  );
  return { wrong: `${what} differs from the server's${firstDifference(got, wanted)}: ${ours}, against ${theirs}` };
}

function firstDifference(got: object, wanted: object): string {
  const [first] = jsonPatch.compare(got, wanted);
  return first === undefined ? '' : ` in ${first.path}`;
}

function comparableAs(kind: string, object: Body): unknown {
  if (kind === 'Secret') return withoutValues(object);
  if (kind !== 'ConfigMap' || object.data?.[REDACTED_KEY] === undefined) return object;
  return { ...object, data: { ...object.data, [REDACTED_KEY]: 'redacted' } };
}

function withoutValues({ data = {}, metadata: { annotations = {}, ...metadata }, ...rest }: Body): unknown {
  return { ...rest, metadata, keys: [Object.keys(data), Object.keys(annotations)] };
}

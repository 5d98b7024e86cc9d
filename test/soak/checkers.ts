// Pure checkers for the promises of docs/architecture.md, but for P1's in read-checkers.ts.
// None of them asks Tidemark what is true.
import { isDeepStrictEqual } from 'node:util';
import { brotliDecompressSync, constants } from 'node:zlib';
import jsonPatch from 'fast-json-patch';
import { rfc3339, SECOND } from '../../lib/common/time.ts';
import {
  AUTOSCALED_FROM,
  CANARY,
  HOOK,
  KEPT,
  leavesOf,
  pathTo,
  REDACTED_KEY,
  STAMP_ANNOTATION,
  STAMPED,
  STRAY,
  WHILE_PAUSED,
  type Body,
  type Wishes,
} from './objects.ts';

/** A kind of outcome to count, or what is wrong. */
export type Verdict = { fine: string } | { wrong: string };

/** A write of Tidemark's that the audit log shows to have succeeded. */
export interface Write {
  verb: string;
  path: string;
  request: Body;
  /** From the server's exact LIST one version earlier. */
  before: Body;
  after: Body;
  /** The reply had the version of an earlier write. */
  changedNothing: boolean;
  isStamp: boolean;
}

function changesOf({ before, after }: Write): { path: string; from: unknown; to: unknown }[] {
  const [old, now] = [leavesOf(before), leavesOf(after)];
  return [...new Set([...old.keys(), ...now.keys()])]
    .map((path) => ({ path, from: old.get(path), to: now.get(path) }))
    .filter(({ from, to }) => from !== to);
}

const GUARD_BYTES = 2000;

/** P2: a patch writes no value that is there already, and is about as large as the difference. */
export function checkMinimal(write: Write): Verdict {
  const { verb, path, request, before } = write;
  if (verb === 'create' || verb === 'delete') return { fine: `${verb}s` };
  if (verb !== 'patch') return { wrong: `${path} was written whole` };
  if (write.changedNothing) return { wrong: `a patch of ${path} changed nothing` };
  const object = structuredClone(before);
  for (const operation of request.filter(({ op }: Body) => op !== 'test')) {
    const overwrites = operation.op !== 'remove' && !(operation.op === 'add' && /\/(\d+|-)$/.test(operation.path));
    const old = leavesOf(overwrites ? jsonPatch.getValueByPointer(object, operation.path) : undefined);
    const same = [...leavesOf(operation.value)].find(([at, value]) => old.get(at) === value);
    if (same !== undefined && operation.path !== '/metadata/resourceVersion') {
      return { wrong: `a patch of ${path} wrote ${operation.path}${same[0]}, which did not differ` };
    }
    jsonPatch.applyOperation(object, structuredClone(operation));
  }
  const sent = JSON.stringify(request).length;
  const differing = JSON.stringify(jsonPatch.compare(before, write.after)).length;
  if (sent <= GUARD_BYTES + 3 * differing) return { fine: 'patches' };
  return { wrong: `a patch of ${path} took ${sent} bytes for a difference of ${differing}` };
}

/** P2: what reached the server while all was in sync but for one edit of `edited`. */
export function checkQuiet(requests: readonly string[], edited: string): Verdict {
  if (isDeepStrictEqual(requests, [`PATCH ${edited}`])) return { fine: 'quiet periods' };
  return { wrong: `one edit and one sync took these requests: ${requests.join(', ') || 'none'}` };
}

/** P3: a write sets only what a revision put at that very place, and removes only what a revision lacks. */
export function checkHarmless(write: Write, wishes: Wishes | undefined): Verdict {
  if (wishes === undefined) return { wrong: `${write.path} was written, and no bundle names it` };
  if (write.verb === 'create') return { fine: 'creates' };
  if (write.verb === 'delete') {
    return wishes.wasPruned ? { fine: 'deletes' } : { wrong: `${write.path} was deleted, and no revision dropped it` };
  }
  for (const { path, from, to } of changesOf(write)) {
    if (path === '.spec.replicas' && Number(from) >= AUTOSCALED_FROM) {
      return { wrong: `a write of ${write.path} undid the autoscaler` };
    }
    const isMeant =
      to === undefined ? wishes.optional.has(path) || path.includes(STRAY) : wishes.values.get(path)?.has(to);
    if (!isMeant) return { wrong: `a write of ${write.path} changed ${path} as no revision asked` };
  }
  return { fine: 'patches' };
}

/** P3: with an event for the Deployment queued first, a revision is still written in order. */
export function checkOrder(written: readonly string[], first: string, second: string): Verdict {
  const [a, b] = [written.indexOf(first), written.indexOf(second)];
  if (a >= 0 && a < b) return { fine: 'revisions that an event raced' };
  return { wrong: `a revision that an event raced was written as: ${written.join(', ') || 'nothing'}` };
}

/** A stamp goes only to an object that a rule selects, and changes nothing else. */
export function checkStamp(write: Write): Verdict {
  if (!STAMPED.includes(write.path)) return { wrong: `${write.path} was stamped, and no rule selects it` };
  const changed = changesOf(write).map(({ path }) => path);
  const other = changed.find((path) => path !== `.metadata.annotations.${STAMP_ANNOTATION}`);
  // A second stamp in one second is no write, and its reply shows the last write of someone else.
  const wasWritten = changed.includes(`.metadata.annotations.${STAMP_ANNOTATION}`);
  return wasWritten && other !== undefined
    ? { wrong: `a stamp of ${write.path} changed ${other}` }
    : { fine: 'writes' };
}

/** A stamp was written between `since` and `now`. It holds whole seconds. */
export function checkStampIsFresh(path: string, live: Body, since: number, now: number): Verdict {
  const stamp = live.metadata?.annotations?.[STAMP_ANNOTATION];
  if (Date.parse(stamp) > since - SECOND && Date.parse(stamp) <= now) return { fine: 'renewed after the faults' };
  return { wrong: `${path} has the stamp ${stamp} at ${rfc3339(now)}` };
}

/** An object that some revision has named, when no fault is in force and no work is queued. */
export interface AtRest {
  path: string;
  wishes: Wishes;
  /** As of the last apply. Absent if that dropped it. */
  wanted: Body;
  live: Body;
  recorded: Body;
  /** What Tidemark's status says of it. */
  state: string | undefined;
}

const LARGE = 400 * 1024;

/** P4: a large object is applied and recorded like any other, and no object carries state in an annotation. */
export function checkSize({ path, wanted, live, recorded }: AtRest): Verdict {
  const isAsked = (name: string): boolean =>
    name.startsWith('theirs') || (name === STAMP_ANNOTATION && STAMPED.includes(path));
  const annotation = Object.keys(live?.metadata.annotations ?? {}).find((name) => !isAsked(name));
  if (annotation !== undefined) return { wrong: `${path} has the annotation ${annotation}` };
  if (JSON.stringify(wanted ?? {}).length < LARGE) return { fine: 'objects with no annotation' };
  if (live?.data.large !== wanted.data.large) return { wrong: `the large ${path} is not applied` };
  const digest = recorded?.data?.[REDACTED_KEY];
  const isHidden = REDACTED_KEY in live.data && /^redacted:[0-9a-f]{24}$/.test(digest);
  const expected = isHidden ? { ...live, data: { ...live.data, [REDACTED_KEY]: digest } } : live;
  return isDeepStrictEqual(recorded, expected)
    ? { fine: 'large objects' }
    : { wrong: `the large ${path} is not recorded` };
}

/** P5: whatever crashed or came twice, the object ends as its last manifest alone would have left it. */
export function checkOutcome({ path, wishes, wanted, live }: AtRest): Verdict {
  if (wanted === undefined) return live === undefined ? { fine: 'pruned' } : { wrong: `${path} is not pruned` };
  if (live === undefined) return { wrong: `${path} does not exist` };
  const [want, have] = [leavesOf(wanted), leavesOf(live)];
  if (live.spec?.replicas >= AUTOSCALED_FROM) have.set('.spec.replicas', want.get('.spec.replicas'));
  const owned = [...have.keys()].filter((at) => wishes.values.has(at) || at.includes(STRAY));
  const differing = [...want.keys(), ...owned].find((at) => want.get(at) !== have.get(at));
  if (differing === undefined) return { fine: 'as the manifest says' };
  return { wrong: `${path} ${want.has(differing) ? 'differs in' : 'still has'} ${differing}` };
}

/** P6: the canary is not in the text, nor under any layers of base64 and brotli. */
export function checkSecrecy(where: string, text: string): Verdict {
  return holdsCanary(text) ? { wrong: `a sensitive value is in ${where}: ${text.slice(0, 200)}` } : { fine: where };
}

function holdsCanary(text: string): boolean {
  if (text.includes(CANARY)) return true;
  return (text.match(/[\w+/-]{30,}/g) ?? []).some((run) => {
    const bytes = Buffer.from(run, 'base64');
    return holdsCanary(bytes.toString('latin1')) || (bytes.length > 32 && holdsCanary(decompressed(bytes)));
  });
}

function decompressed(bytes: Buffer): string {
  try {
    return brotliDecompressSync(bytes, { finishFlush: constants.BROTLI_OPERATION_FLUSH }).toString('latin1');
  } catch {
    return '';
  }
}

/** P7, at rest: `InSync` is said only of an object that is. */
export function checkStatus(object: AtRest): Verdict {
  const outcome = checkOutcome(object);
  if (object.state === 'InSync' && 'wrong' in outcome) return { wrong: `status says InSync, but ${outcome.wrong}` };
  return { fine: 'states at rest' };
}

/** P7, while Tidemark has been cut off for longer than it may take to notice: each state is `Unknown`. */
export function checkBlind(how: string, states: readonly string[]): Verdict {
  if (states.length > 0 && states.every((state) => state === 'Unknown')) return { fine: 'Unknown while blind' };
  return { wrong: `status says ${states.join(', ')} after "${how}"` };
}

/** P8: no hook for deletion runs, nothing that is marked to be kept goes, and nothing is undone during a pause. */
export function checkNoSurprise(write: Write): Verdict {
  const { verb, path } = write;
  if (path === pathTo(HOOK)) return { wrong: `the hook ${path} was run` };
  if (path === pathTo(KEPT) && verb === 'delete')
    return { wrong: `${path} was deleted, though it is marked to be kept` };
  const isUndone = verb === 'patch' && changesOf(write).some(({ from }) => String(from).startsWith(WHILE_PAUSED));
  return isUndone ? { wrong: `${path} was written during a pause` } : { fine: 'writes' };
}

/** P8: an apply makes the writes and deletions that its diff named, and no others. Each is `action name`. */
export function checkForetold(named: readonly string[], done: readonly string[]): Verdict {
  const [said, did] = [named, done].map((all) => [...new Set(all)].sort().join(', ') || 'nothing');
  return said === did ? { fine: 'applies as their diff said' } : { wrong: `diff named ${said}, but apply did ${did}` };
}

/** A change is named for the user who made it, or for nobody. `authors` has several only if a reply was lost. */
export function checkUser({ kind, name, version, user }: Body, authors: readonly string[]): Verdict {
  if (user === undefined) return { fine: 'changes with no name' };
  if (authors.includes(user.name)) return { fine: 'changes named rightly' };
  return { wrong: `${kind} ${name} at ${version} was made by ${authors.join(' or ')}, and is blamed on ${user.name}` };
}

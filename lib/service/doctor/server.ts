// Checks the links that all clusters share. `api` may not send to every queue, so a probe takes the way that real
// work does:
//
//   api → reconcile        api → notify        api → sync → compact        api → bus → ingest → repair
import { authorize } from '../../auth/policy.ts';
import { SECOND } from '../../common/time.ts';
import { within } from '../../common/wait.ts';
import { blockedBy, failed, msSince, passed, timed, type Finding } from '../../contract/doctor-checks.ts';
import { SERVER_LINKS, type LinkCheck } from '../../contract/doctor.ts';
import type { Bus } from '../../wire/bus.ts';
import {
  hasProbeItem,
  probeEvent,
  probeMessage,
  sweepProbes,
  tryBucket,
  withProbeItem,
  type Probe,
} from '../../work/probes.ts';
import { bucketRemedy, busRemedy, sendRemedy, tableRemedy, type ProbedQueue } from './remedies.ts';
import { causeFor, sendProbe, type Doctor } from './send-probe.ts';

type Send = (probe: Probe) => Promise<void>;

/** This leaves `ingest`, which has the shortest timeout, the time to answer. */
const MAX_BUCKET_WAIT = 15 * SECOND;

interface ServerDoctor extends Doctor {
  bucketTimeoutMs: number;
  /** Each function that has tried the bucket, with its error if it had one. */
  readers: Map<string, string | undefined>;
}

export async function checkServer(caller: Doctor): Promise<LinkCheck[]> {
  const bucketTimeoutMs = Math.min(caller.timeoutMs / 2, MAX_BUCKET_WAIT);
  const doctor: ServerDoctor = { ...caller, bucketTimeoutMs, readers: new Map() };
  authorize(doctor.token, 'diagnose');
  const { queues, stack } = doctor.services;
  const table = await timed('table', () => checkTable(doctor));
  if (table.state !== 'OK') {
    const rest = SERVER_LINKS.filter((link) => link !== 'table' && (link !== 'bus' || stack !== undefined));
    return [table, ...rest.map((link) => ({ link, ...blockedBy('table') }))];
  }
  const [ms, [sync, compact], reconcile, notify, behindBus] = await Promise.all([
    readBucket(doctor),
    checkTwoQueues(doctor, 'sync', 'compact', (probe) => queues.send('sync', [probeMessage(probe)])),
    checkQueue(doctor, 'reconcile', (probe) => queues.send('reconcile', [probeMessage(probe)])),
    checkQueue(doctor, 'notify', (probe) => queues.send('notify', [probeMessage(probe)])),
    checkBehindBus(doctor),
  ]);
  // The workers' answers have said whether they can read the bucket too.
  return [table, { link: 'bucket', ms, ...judgeBucket(doctor) }, sync, reconcile, compact, notify, ...behindBus];
}

/** Returns how long `api` itself took. */
async function readBucket(doctor: ServerDoctor): Promise<number> {
  const start = performance.now();
  doctor.readers.set('api', await tryBucket(doctor.services.table, doctor.bucketTimeoutMs));
  return msSince(start);
}

function judgeBucket(doctor: ServerDoctor): Finding {
  const names = [...doctor.readers.keys()].sort();
  const unable = names.filter((name) => doctor.readers.get(name) !== undefined);
  const [first] = unable;
  if (first === undefined) return passed(`read by ${names.join(', ')}`);
  const detail = `${unable.join(', ')} cannot read it: ${causeFor(doctor, doctor.readers.get(first))}`;
  return failed(detail, bucketRemedy(doctor.services.stack, first));
}

async function checkTable(doctor: Doctor): Promise<Finding> {
  const { services, timeoutMs } = doctor;
  const exercise = async (id: string): Promise<void> => {
    if (!(await hasProbeItem(services.table, id))) throw new Error('an item that was just written is not there');
    await sweepProbes(services);
  };
  return within(timeoutMs, withProbeItem(services, exercise)).then(
    () => passed('wrote, read and deleted an item'),
    (error: unknown) => failed(`cannot use the table: ${causeFor(doctor, error)}`, tableRemedy(services.stack)),
  );
}

async function checkBehindBus(doctor: ServerDoctor): Promise<LinkCheck[]> {
  const { bus, stack } = doctor.services;
  if (bus === undefined) throw new Error('the api function was given no bus');
  const checks = stack === undefined ? [] : [await timed('bus', () => checkBus(doctor, bus))];
  if (checks.some(({ state }) => state !== 'OK')) {
    return [...checks, { link: 'ingest', ...blockedBy('bus') }, { link: 'repair', ...blockedBy('bus') }];
  }
  return [...checks, ...(await checkTwoQueues(doctor, 'ingest', 'repair', (probe) => bus.send(probeEvent(probe))))];
}

/** This probe has no item, so `ingest` drops it. Whether events arrive is the next link. */
async function checkBus(doctor: Doctor, bus: Bus): Promise<Finding> {
  return within(doctor.timeoutMs, bus.send(probeEvent({ type: 'probe', id: 'none' }))).then(
    () => passed('took an event'),
    (error: unknown) => failed(`took no event: ${causeFor(doctor, error)}`, busRemedy(doctor.services.stack)),
  );
}

async function checkTwoQueues(
  doctor: ServerDoctor,
  first: ProbedQueue,
  second: ProbedQueue,
  send: Send,
): Promise<[LinkCheck, LinkCheck]> {
  const check = await checkQueue(doctor, first, send);
  if (check.state !== 'OK') return [check, { link: second, ...blockedBy(first) }];
  return [check, await checkQueue(doctor, second, (probe) => send({ ...probe, relay: true }), first)];
}

async function checkQueue(doctor: ServerDoctor, queue: ProbedQueue, send: Send, via?: ProbedQueue): Promise<LinkCheck> {
  return timed(queue, async () => {
    const outcome = await sendProbe(doctor, queue, (probe) =>
      send({ ...probe, bucketTimeoutMs: doctor.bucketTimeoutMs }),
    );
    if ('failure' in outcome) return outcome.failure;
    const { relayError, bucketError } = outcome.answer;
    // The repair queue's worker is `reconcile`, which has a probe of its own.
    if (relayError === undefined && queue !== 'repair') doctor.readers.set(queue, bucketError);
    if (via === undefined) return passed('its worker answered');
    if (relayError === undefined) return passed(`its worker answered a probe sent through ${via}`);
    const detail = `${via} cannot send to it: ${causeFor(doctor, relayError)}`;
    return failed(detail, sendRemedy(doctor.services.stack, queue, via));
  });
}

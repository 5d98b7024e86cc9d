// Checks the links that all clusters share. `api` may not send to every queue, so a probe takes the way that real
// work does:
//
//   api → reconcile        api → sync → compact        api → bus → ingest → repair
import { authorize } from '../../auth/policy.ts';
import { blockedBy, failed, passed, timed, type Finding } from '../../contract/doctor-checks.ts';
import { SERVER_LINKS, type LinkCheck } from '../../contract/doctor.ts';
import type { Bus } from '../../wire/bus.ts';
import { hasProbeItem, probeEvent, probeMessage, sweepProbes, withProbeItem, type Probe } from '../../work/probes.ts';
import { busRemedy, sendRemedy, tableRemedy, type ProbedQueue } from './remedies.ts';
import { causeFor, sendProbe, within, type Doctor } from './send-probe.ts';

type Send = (probe: Probe) => Promise<void>;

export async function checkServer(doctor: Doctor): Promise<LinkCheck[]> {
  authorize(doctor.token, 'diagnose');
  const { queues, stack } = doctor.services;
  const table = await timed('table', () => checkTable(doctor));
  if (table.state !== 'OK') {
    const rest = SERVER_LINKS.filter((link) => link !== 'table' && (link !== 'bus' || stack !== undefined));
    return [table, ...rest.map((link) => ({ link, ...blockedBy('table') }))];
  }
  const [[sync, compact], reconcile, behindBus] = await Promise.all([
    checkTwoQueues(doctor, 'sync', 'compact', (probe) => queues.send('sync', [probeMessage(probe)])),
    checkQueue(doctor, 'reconcile', (probe) => queues.send('reconcile', [probeMessage(probe)])),
    checkBehindBus(doctor),
  ]);
  return [table, sync, reconcile, compact, ...behindBus];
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

async function checkBehindBus(doctor: Doctor): Promise<LinkCheck[]> {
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
  doctor: Doctor,
  first: ProbedQueue,
  second: ProbedQueue,
  send: Send,
): Promise<[LinkCheck, LinkCheck]> {
  const check = await checkQueue(doctor, first, send);
  if (check.state !== 'OK') return [check, { link: second, ...blockedBy(first) }];
  return [check, await checkQueue(doctor, second, (probe) => send({ ...probe, relay: true }), first)];
}

async function checkQueue(doctor: Doctor, queue: ProbedQueue, send: Send, via?: ProbedQueue): Promise<LinkCheck> {
  return timed(queue, async () => {
    const outcome = await sendProbe(doctor, queue, send);
    if ('failure' in outcome) return outcome.failure;
    const { relayError } = outcome.answer;
    if (via === undefined) return passed('its worker answered');
    if (relayError === undefined) return passed(`its worker answered a probe sent through ${via}`);
    const detail = `${via} cannot send to it: ${causeFor(doctor, relayError)}`;
    return failed(detail, sendRemedy(doctor.services.stack, queue, via));
  });
}

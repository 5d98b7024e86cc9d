import { isScoped } from '../../auth/scope.ts';
import { messageOf } from '../../common/errors.ts';
import { formatDuration } from '../../common/time.ts';
import { within } from '../../common/wait.ts';
import { failed, type Finding } from '../../contract/doctor-checks.ts';
import { awaitAnswer, withProbeItem, type Probe, type ProbeAnswer } from '../../work/probes.ts';
import type { Caller } from '../caller.ts';
import { sendRemedy, tableRemedy, workerRemedy, type ProbedQueue } from './remedies.ts';

export interface Doctor extends Caller {
  /** How long to wait for each link. */
  timeoutMs: number;
}

export type ProbeOutcome = { answer: ProbeAnswer } | { failure: Finding };

/** AWS's errors name the account and its roles, so they go only to an admin with no scope. Others get them logged. */
export function causeFor({ services, token }: Caller, error: unknown): string {
  const reason = messageOf(error);
  services.log.warn('a check of doctor failed', { reason });
  return token.role === 'admin' && !isScoped(token) ? reason : 'an admin with no scope is shown the cause';
}

/** Sends a probe that the worker of `queue` is to answer, and waits for that. */
export async function sendProbe(
  doctor: Doctor,
  queue: ProbedQueue,
  send: (probe: Probe) => Promise<void>,
): Promise<ProbeOutcome> {
  const { services, timeoutMs } = doctor;
  const end = performance.now() + timeoutMs;
  const exchange = async (id: string): Promise<ProbeOutcome> => {
    try {
      await within(timeoutMs, send({ type: 'probe', id }));
    } catch (error) {
      const detail = `cannot send a probe: ${causeFor(doctor, error)}`;
      return { failure: failed(detail, sendRemedy(services.stack, queue, 'api')) };
    }
    const answer = await awaitAnswer(services.table, id, end - performance.now());
    if (answer !== undefined) return { answer };
    const detail = `no answer from the ${queue} worker within ${formatDuration(timeoutMs)}`;
    return { failure: failed(detail, workerRemedy(services.stack, queue)) };
  };
  return withProbeItem(services, exchange).catch((error: unknown) => ({
    failure: failed(`the table failed: ${causeFor(doctor, error)}`, tableRemedy(services.stack)),
  }));
}

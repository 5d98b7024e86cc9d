import { SECOND } from '../common/time.ts';
import type { MonitoredForwarder } from './health.ts';
import type { Relay } from './relay.ts';

type Metric = [name: string, help: string, value: number | boolean];

/** Prints the metrics in Prometheus's text format. A cluster's name has no character that needs escaping. */
export function metricsOf(monitored: MonitoredForwarder, cluster: string): string {
  const { sent, heardAt, isLosingEvents, problem, forwarder } = monitored;
  const { session } = forwarder;
  const reflectors = session?.reflectors.all ?? [];
  const sentAt = session?.heartbeats.last?.time ?? 0;
  const metrics: Metric[] = [
    ['ready', '1 while the cluster is recorded up to now.', problem === undefined],
    ['delivery_failing', '1 while the bus takes events that Tidemark never gets.', isLosingEvents],
    ['streams', 'Resources selected for recording.', reflectors.length],
    ['streams_connected', 'Those with an open watch.', reflectors.filter(({ progress }) => progress?.connected).length],
    ['streams_failing', 'Those that cannot be recorded.', reflectors.filter((one) => one.problem !== undefined).length],
    ['streams_undelivered', 'Those whose events went missing.', session?.acknowledgements.undelivered ?? 0],
    ['heartbeat_sent_timestamp_seconds', 'The last heartbeat that the bus took.', sentAt / SECOND],
    ['heartbeat_heard_timestamp_seconds', 'The last heartbeat that Tidemark has.', heardAt / SECOND],
    ['events_sent_total', 'Events that the bus took.', sent.events],
    ['sent_bytes_total', 'The size of their details.', sent.bytes],
    ['send_failures_total', 'Events that the bus did not take, after retries.', sent.failures],
    ['resident_memory_bytes', 'Memory in use.', process.memoryUsage.rss()],
    ...(monitored.relay ? relayMetrics(monitored.relay) : []),
  ];
  return metrics
    .map(([suffix, help, value]) => {
      const name = `tidemark_forwarder_${suffix}`;
      const type = name.endsWith('_total') ? 'counter' : 'gauge';
      return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${name}{cluster="${cluster}"} ${Number(value)}\n`;
    })
    .join('');
}

function relayMetrics({ problem, counts, dropped }: Relay): Metric[] {
  return [
    ['relay_connected', '1 while it waits for requests.', problem === undefined],
    ['relay_requests_total', 'Requests that it made to the API server.', counts.sent],
    ['relay_replies_lost_total', 'Replies that were not delivered, or no longer wanted.', counts.repliesLost],
    ['relay_dropped_gone_total', 'Requests that had expired, or were withdrawn or taken already.', dropped.gone],
    ['relay_dropped_late_total', 'Requests that took too long to arrive.', dropped.late],
    ['relay_dropped_damaged_total', 'Requests that were damaged, or sealed for another cluster.', dropped.damaged],
    ['relay_dropped_refused_total', 'Requests of a kind that it never makes, such as exec.', dropped.refused],
  ];
}

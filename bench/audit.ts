// What an audited write costs. The events are a real API server's, under the policy that `cluster audit` prints.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writesInBatch } from '../lib/audit/events.ts';
import { AUDIT_POLICY } from '../lib/audit/policy.ts';
import { findToken } from '../lib/auth/tokens.ts';
import { storeWrites } from '../lib/audit/store.ts';
import { DynamoTable } from '../lib/aws/dynamodb.ts';
import { loopbackClient } from '../lib/aws/loopback.ts';
import { findCluster } from '../lib/clusters/clusters.ts';
import { chunked } from '../lib/common/streams.ts';
import { DAY } from '../lib/common/time.ts';
import { startDatabase, TABLE_NAME } from '../lib/local/database.ts';
import { findBinaries } from '../lib/local/sandbox/binaries.ts';
import { startSandbox } from '../lib/local/sandbox/server.ts';
import { billFor, noUsage } from '../lib/service/clusters/cost.ts';
import { clientOf } from './support/cluster.ts';
import { meterTable } from './support/meter.ts';
import { figure, progress, type Report } from './support/report.ts';
import type { Scope } from './support/scope.ts';

const [WRITES, OBJECTS] = [1000, 200];

export async function audit(_scope: Scope, report: Report): Promise<void> {
  const events = await realEvents();
  const database = await startDatabase();
  try {
    for (const size of [1, 10, 100]) {
      const [client, usage] = [loopbackClient(database.port, database.accessKeyId), noUsage()];
      meterTable(client, usage);
      const table = new DynamoTable(client, TABLE_NAME, database.table.bucket);
      for (const some of chunked(events, size)) {
        const batch = `{"apiVersion":"audit.k8s.io/v1","kind":"EventList","items":[${some.join()}]}`;
        // The route reads these two items first.
        await findToken(table, 'token');
        await findCluster(table, 'prod');
        await storeWrites(table, 'prod', writesInBatch(Buffer.from(batch)), Date.now());
      }
      client.destroy();
      const dollars = Object.values(billFor(usage, 30 * DAY)).reduce((sum, one) => sum + one);
      const sent = events.join('').length / WRITES;
      report({
        work: `Dollars for a million audited writes, ${size} to a batch`,
        tidemark: `${figure(usage.keptBytes / WRITES)} bytes and ${figure(usage.writeUnits / WRITES)} write units each`,
        peer: `its event, ${figure(sent)} bytes`,
        result: (dollars / WRITES) * 1e6,
      });
    }
  } finally {
    await database.stop();
  }
}

/** Applies of Deployments, each of which changes its object. */
async function realEvents(): Promise<string[]> {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-bench-'));
  const [policy, log] = [join(dir, 'policy.json'), join(dir, 'audit.log')];
  writeFileSync(policy, JSON.stringify(AUDIT_POLICY));
  const binaries = await findBinaries(['kube-apiserver', 'etcd'], progress);
  const extraArgs = [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`];
  const sandbox = await startSandbox({ dir, binaries, extraArgs });
  const client = clientOf(sandbox);
  try {
    for (let n = 0; n <= WRITES; n++) {
      const labels = { app: `app-${n % OBJECTS}` };
      const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: `app:${n}` }] } };
      const { status } = await client.send({
        method: 'PATCH',
        path: `/apis/apps/v1/namespaces/default/deployments/${labels.app}?fieldManager=ci`,
        headers: { 'content-type': 'application/apply-patch+yaml' },
        body: JSON.stringify({
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name: labels.app },
          spec: { selector: { matchLabels: labels }, template },
        }),
      });
      if (status >= 300) throw new Error(`an apply was answered with ${status}`);
    }
    // An event is logged after its reply, so the last request is only there to wait for the one before.
    const lines = readFileSync(log, 'utf8').split('\n');
    return lines.filter((line) => line.includes('fieldManager=ci')).slice(0, WRITES);
  } finally {
    client.close();
    await sandbox.stop();
    rmSync(dir, { recursive: true, force: true });
  }
}

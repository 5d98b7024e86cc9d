import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ListSecretsCommand } from '@aws-sdk/client-secrets-manager';
import { expect } from 'vitest';
import { busEvent } from '../../../lib/local/lambda.ts';
import { cert, key } from '../../cli/support.ts';
import { eventually } from '../../support/eventually.ts';
import { runCli } from '../../support/tidemark.ts';
import { startCloud } from './cloud.ts';
import { accessesOf } from './iam.ts';
import { startFunctionUrl, startLambda, type Lambda } from './lambda.ts';
import { FUNCTIONS, type FunctionName } from './template.ts';

export type Stack = Awaited<ReturnType<typeof startStack>>;

/** The packaged functions on the emulators. Test files share DynamoDB Local, so each names a table of its own. */
export async function startStack(table: string) {
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-aws-'));
  const [config, caFile] = [join(dir, 'config.json'), join(dir, 'ca.pem')];
  writeFileSync(caFile, cert);
  const lambdas = {} as Record<FunctionName, Lambda>;
  const functionUrl = await startFunctionUrl({ key, cert }, () => lambdas.api);
  const cloud = await startCloud(dir, functionUrl.url, table);
  await Promise.all(FUNCTIONS.map(async (name) => (lambdas[name] = await startLambda(cloud, dir, name))));

  const env = { AWS_ENDPOINT_URL: cloud.endpoint, TIDEMARK_CA_FILE: caFile };
  const logs = () => FUNCTIONS.flatMap((name) => lambdas[name].log());
  const tick = () => lambdas.sync.invoke(busEvent('aws.events', 'Scheduled Event', {}));

  /** Runs the command, which must succeed. */
  async function tidemark(args: string[], input?: unknown) {
    const result = await runCli(config, args, { env, input: input === undefined ? input : JSON.stringify(input) });
    const trouble = logs().filter(({ level }) => level === 'ERROR');
    expect(result.code, `${args.join(' ')}: ${result.stdout}${result.stderr}${JSON.stringify(trouble)}`).toBe(0);
    return result.stdout;
  }

  /** What IAM would have been asked about, for every call that was made with this access key. */
  async function accessesBy(accessKey: string) {
    const { SecretList = [] } = await cloud.secrets.send(new ListSecretsCommand({ IncludePlannedDeletion: true }));
    const arns = Object.fromEntries(SecretList.map(({ Name, ARN }) => [Name, ARN]));
    return cloud.calls
      .filter(({ caller }) => caller === accessKey)
      .flatMap(({ target, body }) => accessesOf(target, JSON.parse(body), arns));
  }

  return {
    dir,
    config,
    env,
    cloud,
    lambdas,
    functionUrl,
    logs,
    tick,
    tidemark,
    accessesBy,
    onSchedule: <T>(check: () => T | Promise<T>) => eventually(() => tick().then(check), { everyMs: 1000 }),
    stop: async () => {
      await Promise.all(Object.values(lambdas).map((lambda) => lambda.stop()));
      functionUrl.stop();
      await cloud.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

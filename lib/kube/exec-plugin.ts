// Runs a kubeconfig's credential plugin, such as "aws eks get-token", in the way that client-go does.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as v from 'valibot';
import { codeOf, messageOf } from '../common/errors.ts';
import { readAll } from '../common/streams.ts';
import { MINUTE, SECOND } from '../common/time.ts';
import type { ExecEntry } from './kubeconfig-file.ts';

const Text = v.nullish(v.string());
const Status = v.object({ token: Text, clientCertificateData: Text, clientKeyData: Text, expirationTimestamp: Text });
const Reply = v.pipe(v.string(), v.parseJson(), v.object({ status: Status }));
export type ExecCredential = v.InferOutput<typeof Status>;

/** This is long enough for a person to sign in with a browser. */
const TIMEOUT = 5 * MINUTE;
const MAX_OUTPUT_BYTES = 2 ** 20;
const MAX_MESSAGE_LENGTH = 1000;

/** `cluster` is the information that a plugin gets when it sets `provideClusterInfo`. */
export async function runExecPlugin(exec: ExecEntry, cluster: object | undefined): Promise<ExecCredential> {
  const { apiVersion, args, interactiveMode, installHint } = exec;
  const command = exec.command ?? '';
  const failure = (why: string): Error => new Error(`the credential plugin "${command}" ${why}`);
  const interactive = interactiveMode !== 'Never' && Boolean(process.stdin.isTTY);
  if (interactiveMode === 'Always' && !interactive) throw failure('needs a terminal');
  const env = {
    ...process.env,
    ...Object.fromEntries(exec.env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { cluster, interactive } }),
  };
  const child = spawn(command, args, { env, stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'pipe'] });
  let stderr = '';
  child.stderr.on('data', (chunk: Buffer) => {
    stderr = (stderr + chunk.toString()).slice(-MAX_MESSAGE_LENGTH);
    // The plugin may be asking the user to open a link.
    if (process.stderr.isTTY) process.stderr.write(chunk);
  });
  const signal = AbortSignal.timeout(TIMEOUT);
  const [output, [code]] = await Promise.all([
    readAll(child.stdout, MAX_OUTPUT_BYTES),
    once(child, 'close', { signal }),
  ]).catch((error: unknown) => {
    child.kill();
    if (codeOf(error) === 'ENOENT') throw failure(`was not found${installHint ? `: ${installHint}` : ''}`);
    throw failure(signal.aborted ? `did not end within ${TIMEOUT / SECOND}s` : `failed: ${messageOf(error)}`);
  });
  if (code !== 0) throw failure(`failed: ${stderr.trim()}`);
  // The output may contain a credential, so no error quotes it.
  const reply = v.safeParse(Reply, output.toString());
  const status = reply.success ? reply.output.status : undefined;
  if (status?.token || (status?.clientCertificateData && status.clientKeyData)) return status;
  throw failure('printed no ExecCredential with a token or a certificate');
}

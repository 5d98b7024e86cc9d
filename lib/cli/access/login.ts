import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import type { Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { readAll } from '../../common/streams.ts';
import { parseDuration } from '../../common/time.ts';
import type { Token } from '../../contract/tokens.ts';
import { ApiClient } from '../api-client.ts';
import { configPath, loadConfig, saveConfig, savedEndpoint, type ConnectionFlags } from '../config.ts';
import { print } from '../output.ts';
import { signInWithOidc, type OidcFlags } from './oidc.ts';

export interface AwsFlags {
  withAws?: boolean;
  stack: string;
}

/** Saves the endpoint and the token, but only after Tidemark has accepted the token. */
export async function login(
  url: string | undefined,
  flags: AwsFlags & OidcFlags & { expires: string },
  command: Command,
): Promise<void> {
  const given = command.optsWithGlobals<ConnectionFlags>();
  if (!flags.oidc && (flags.audience ?? flags.rule) !== undefined)
    throw new StatusError('--audience and --rule need --oidc');
  if (flags.oidc && given.token !== undefined) throw new StatusError('--oidc cannot be used with --token');
  let endpoint = url ?? given.endpoint ?? (process.env['TIDEMARK_ENDPOINT'] || undefined);
  let token = given.token ?? (process.env['TIDEMARK_TOKEN'] || undefined);
  if (flags.withAws) {
    const name = (process.env['USER'] ?? '').replace(/[^A-Za-z0-9]/g, '') || 'admin';
    const request = { name, role: 'admin', expiresInMs: parseDuration(flags.expires) };
    const made = await (await import('./with-aws.ts')).createWithAws(flags.stack, request);
    [endpoint, token] = [endpoint ?? made.endpoint, made.secret];
  }
  endpoint ??= savedEndpoint();
  if (endpoint === undefined)
    throw new StatusError(`give Tidemark's URL, or ${flags.oidc ? 'set TIDEMARK_ENDPOINT' : 'pass --with-aws'}`);
  if (flags.oidc) token = await signInWithOidc({ ...given, endpoint }, flags);

  const config = loadConfig({ ...given, endpoint, token: token ?? (await readToken()) });
  const me = await new ApiClient(config).get<Token>('/v1/whoami');
  saveConfig(config);
  print(`Signed in to ${config.endpoint} as ${me.name} (${me.role}). Saved in ${configPath()}`);
}

async function readToken(): Promise<string> {
  if (!process.stdin.isTTY) return (await readAll(process.stdin, 4096)).toString();
  process.stderr.write('Token: ');
  const unseen = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: unseen, terminal: true });
  try {
    return await terminal.question('');
  } finally {
    terminal.close();
    process.stderr.write('\n');
  }
}

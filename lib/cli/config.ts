import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import * as v from 'valibot';
import { codeOf, messageOf, StatusError } from '../common/errors.ts';
import { writePrivateFile } from '../common/files.ts';
import { validate } from '../common/validate.ts';
import { parseJson } from '../kube/json.ts';

const Endpoint = v.pipe(
  v.string(),
  v.check((text) => URL.canParse(text) && text.startsWith('https://'), 'must be an https:// URL'),
  v.transform((text) => text.replace(/\/+$/, '')),
);
const BearerToken = v.pipe(v.string(), v.trim(), v.regex(/^[\x21-\x7e]+$/, 'is not a token'));
const ConfigSchema = v.object({
  endpoint: Endpoint,
  token: BearerToken,
  /** The CA to trust, in PEM. If absent, the system's roots are used, which is right for a function URL. */
  ca: v.optional(v.string()),
});
export type ClientConfig = v.InferOutput<typeof ConfigSchema>;

export interface ConnectionFlags {
  endpoint?: string;
  token?: string;
  caFile?: string;
}

export function configPath(): string {
  const folder = process.env['XDG_CONFIG_HOME'] || process.env['APPDATA'] || join(homedir(), '.config');
  return process.env['TIDEMARK_CONFIG'] || join(folder, 'tidemark', 'config.json');
}

/** Flags take precedence over the environment, and the environment over the file. */
export function loadConfig(flags: ConnectionFlags): ClientConfig {
  const endpoint = flags.endpoint ?? (process.env['TIDEMARK_ENDPOINT'] || undefined);
  const token = flags.token ?? (process.env['TIDEMARK_TOKEN'] || undefined);
  const caFile = flags.caFile ?? (process.env['TIDEMARK_CA_FILE'] || undefined);
  const saved = readSaved();
  // The saved token and CA apply only to the saved endpoint, so that the token is never sent to another server.
  const fallback = endpoint === undefined || endpoint.replace(/\/+$/, '') === saved?.endpoint ? saved : undefined;
  if (endpoint === undefined && saved === undefined) {
    throw new StatusError(`there is no configuration at ${configPath()}: run "tidemark up" or "tidemark login"`);
  }
  const merged = {
    endpoint: endpoint ?? saved?.endpoint,
    token: token ?? fallback?.token,
    ca: caFile === undefined ? fallback?.ca : readFileSync(caFile, 'utf8'),
  };
  return validate(ConfigSchema, merged, 'the connection settings');
}

/** Returns the saved endpoint, or undefined if the file is missing or unreadable. */
export function savedEndpoint(): string | undefined {
  try {
    return readSaved()?.endpoint;
  } catch {
    return undefined;
  }
}

export function saveConfig(config: ClientConfig): void {
  writePrivateFile(configPath(), `${JSON.stringify(config, undefined, 2)}\n`);
}

function readSaved(): ClientConfig | undefined {
  try {
    return validate(ConfigSchema, parseJson(readFileSync(configPath())), 'its content');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new StatusError(`cannot read ${configPath()}: ${messageOf(error)}`);
  }
}

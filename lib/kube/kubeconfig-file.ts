// Parses one kubeconfig file into its entries by name, and makes every path in them absolute.
import { resolve } from 'node:path';
import * as v from 'valibot';
import { parse, YAMLError } from 'yaml';
import { StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';

// To kubectl, null and "" are the same as absent.
const Text = v.nullish(v.string());
const Flag = v.nullish(v.boolean());
const Texts = v.nullish(v.array(v.string()), []);

const ClusterSchema = v.object({
  server: Text,
  'certificate-authority': Text,
  'certificate-authority-data': Text,
  'insecure-skip-tls-verify': Flag,
  'tls-server-name': Text,
  'proxy-url': Text,
  'disable-compression': Flag,
  extensions: v.nullish(v.array(v.object({ name: Text, extension: v.optional(v.unknown()) })), []),
});

const ExecSchema = v.object({
  apiVersion: Text,
  command: Text,
  args: Texts,
  env: v.nullish(v.array(v.object({ name: v.string(), value: v.nullish(v.string(), '') })), []),
  installHint: Text,
  provideClusterInfo: Flag,
  interactiveMode: Text,
});

const UserSchema = v.object({
  token: Text,
  tokenFile: Text,
  /** This is client-node's spelling of `tokenFile`. The first release accepted it, so it still works. */
  'token-file': Text,
  'client-certificate': Text,
  'client-certificate-data': Text,
  'client-key': Text,
  'client-key-data': Text,
  username: Text,
  password: Text,
  as: Text,
  'as-uid': Text,
  'as-groups': Texts,
  'as-user-extra': v.nullish(v.record(v.string(), Texts), {}),
  exec: v.nullish(ExecSchema),
  'auth-provider': v.nullish(v.looseObject({ name: Text })),
});

const ContextSchema = v.object({ cluster: Text, user: Text });
const Name = v.nullish(v.string(), '');

const FileSchema = v.object({
  'current-context': Name,
  clusters: v.nullish(v.array(v.object({ name: Name, cluster: v.nullish(ClusterSchema, {}) })), []),
  users: v.nullish(v.array(v.object({ name: Name, user: v.nullish(UserSchema, {}) })), []),
  contexts: v.nullish(v.array(v.object({ name: Name, context: v.nullish(ContextSchema, {}) })), []),
});

export type ClusterEntry = v.InferOutput<typeof ClusterSchema>;
export type UserEntry = v.InferOutput<typeof UserSchema>;
export type ExecEntry = v.InferOutput<typeof ExecSchema>;

export const ANONYMOUS: UserEntry = v.parse(UserSchema, {});

export interface KubeconfigFile {
  currentContext: string;
  clusters: Map<string, ClusterEntry>;
  users: Map<string, UserEntry>;
  contexts: Map<string, v.InferOutput<typeof ContextSchema>>;
}

/** Relative paths are resolved against `folder`. Every error message starts with `what`. */
export function parseKubeconfigFile(text: string, folder: string, what: string): KubeconfigFile {
  const file = validate(FileSchema, parseYaml(text, what) ?? {}, what);
  const absolute = (path: string | null | undefined): string | undefined => (path ? resolve(folder, path) : undefined);
  for (const { cluster } of file.clusters)
    cluster['certificate-authority'] = absolute(cluster['certificate-authority']);
  for (const { user } of file.users) {
    if (!user.token) user.tokenFile ||= user['token-file'];
    for (const field of ['tokenFile', 'client-certificate', 'client-key'] as const) user[field] = absolute(user[field]);
    // A bare name is looked up in the PATH.
    if (user.exec?.command && /[/\\]/.test(user.exec.command)) user.exec.command = absolute(user.exec.command);
  }
  const byName = <E extends { name: string }, K extends keyof E & string>(list: E[], key: K): Map<string, E[K]> => {
    const entries = new Map<string, E[K]>();
    for (const entry of list) {
      if (entries.has(entry.name)) throw new StatusError(`${what}: it has the ${key} "${entry.name}" twice`);
      entries.set(entry.name, entry[key]);
    }
    return entries;
  };
  return {
    currentContext: file['current-context'],
    clusters: byName(file.clusters, 'cluster'),
    users: byName(file.users, 'user'),
    contexts: byName(file.contexts, 'context'),
  };
}

function parseYaml(text: string, what: string): unknown {
  try {
    return parse(text, { logLevel: 'error', merge: true, uniqueKeys: false });
  } catch (error) {
    // The parser's own message quotes the file, which holds credentials.
    const line = error instanceof YAMLError ? error.linePos?.[0].line : undefined;
    throw new StatusError(`${what}: it is neither YAML nor JSON${line === undefined ? '' : `, at line ${line}`}`);
  }
}

import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { parseDuration } from '../../common/time.ts';
import { formatLocal, zoneName } from '../../common/when.ts';
import { ROLES, type NewToken, type Role, type Token } from '../../contract/tokens.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption, repeated, stackOption } from '../options.ts';
import { note, print, printTable, report, type OutputFlags } from '../output.ts';
import { login, type AwsFlags } from './login.ts';
import { addTrustCommands } from './trust.ts';

interface CreateFlags extends OutputFlags, AwsFlags {
  role: Role;
  cluster?: string[];
  namespace?: string[];
  expires?: string;
}

const WITH_AWS = 'use your AWS credentials instead of a token, as for the first one';

export function addAccessCommands(program: Command): void {
  const token = program
    .command('token')
    .description('manage tokens')
    .addHelpText('after', examples('tidemark token list'));
  token
    .command('create <name>')
    .description('make a token, and print it once')
    .addOption(new Option('--role <role>', 'what it may do').choices(ROLES).default('viewer'))
    .option('--cluster <name>', 'limit it to this cluster; may repeat', repeated)
    .option('-n, --namespace <name>', 'limit it to this namespace; may repeat', repeated)
    .option('--expires <duration>', 'default: never')
    .option('--with-aws', WITH_AWS)
    .addOption(stackOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples('tidemark token create shop-ci --role operator --cluster prod -n shop --expires 90d'),
    )
    .action(create);
  token
    .command('list')
    .description('show the tokens, without their secrets')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark token list'))
    .action(async (flags: OutputFlags, command: Command) => report(flags, await listTokens(command), printTokens));
  token
    .command('revoke <id-or-name>')
    .description('end a token at once')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark token revoke shop-ci'))
    .action(revoke);
  addTrustCommands(program);

  program
    .command('login')
    .description('check a token and save it. Without --token it is read from standard input')
    .argument('[url]', "Tidemark's URL (default: --endpoint, or the one that is saved)")
    .option('--with-aws', 'make an admin token with your AWS credentials, and take the URL from the stack')
    .option('--expires <duration>', 'of the token that --with-aws makes', '30d')
    .addOption(
      new Option(
        '--oidc',
        'exchange the ID token of GitHub Actions, or the one in TIDEMARK_ID_TOKEN, for a token that lasts an hour',
      ).conflicts(['withAws', 'expires']),
    )
    .option('--audience <audience>', "with --oidc, what to ask GitHub Actions for (default: Tidemark's URL)")
    .option('--rule <name>', 'with --oidc, the trust rule to use (default: the matching one with the most claims)')
    .addOption(stackOption())
    .addHelpText(
      'after',
      examples(
        'tidemark login --with-aws',
        'tidemark login https://abc.lambda-url.us-east-1.on.aws < token.txt',
        'tidemark login --oidc https://abc.lambda-url.us-east-1.on.aws',
      ),
    )
    .action(login);

  program
    .command('key')
    .description('manage the keys that seal desired Secrets')
    .addHelpText('after', examples('tidemark key rotate'))
    .command('rotate')
    .description(
      'add a key that encrypts from now on, with your AWS credentials. Older keys still open what they encrypted',
    )
    .option('--data-dir <folder>', 'rotate in local mode instead, while "up" is stopped')
    .addOption(stackOption())
    .addHelpText('after', examples('tidemark key rotate --stack tidemark-prod'))
    .action(async ({ dataDir, stack }: { dataDir?: string; stack: string }) => {
      const id =
        dataDir === undefined
          ? await (await import('./with-aws.ts')).rotateKey(stack)
          : await (await import('../../local/data-folder.ts')).addLocalKey(dataDir);
      print(
        `The key ${id} seals from ${dataDir === undefined ? 'within five minutes' : 'the next start'} on. Keep the older ones.`,
      );
    });
}

async function create(name: string, flags: CreateFlags, command: Command): Promise<void> {
  const expiresInMs = flags.expires === undefined ? undefined : parseDuration(flags.expires);
  const request = { name, role: flags.role, clusters: flags.cluster, namespaces: flags.namespace, expiresInMs };
  const made = flags.withAws
    ? await (await import('./with-aws.ts')).createWithAws(flags.stack, request)
    : await apiOf(command).send<NewToken>('POST', '/v1/tokens', request);
  report(flags, made, ({ secret, token }) => {
    note(`The ${token.role} token ${token.name} has the id ${token.id}. It cannot be shown again:`);
    print(secret);
  });
}

function listTokens(command: Command): Promise<{ tokens: Token[] }> {
  return apiOf(command).get('/v1/tokens');
}

async function revoke(which: string, flags: OutputFlags, command: Command): Promise<void> {
  const [found, ...others] = (await listTokens(command)).tokens.filter(
    ({ id, name }) => id === which || name === which,
  );
  // The error does not quote the argument, because the user may have passed the token's secret.
  if (found === undefined) throw new StatusError('there is no token with that id or name: see "tidemark token list"');
  if (others.length > 0) {
    throw new StatusError(
      `several tokens are named ${which}: give one of ${[found, ...others].map(({ id }) => id).join(', ')}`,
    );
  }
  const reply = await apiOf(command).send('DELETE', route`/v1/tokens/${found.id}`);
  report(flags, reply, () => print(`revoked ${found.name} (${found.id})`));
}

function printTokens({ tokens }: { tokens: Token[] }): void {
  const expiry = ({ expiresAt }: Token): string =>
    expiresAt === undefined ? 'never' : `${formatLocal(expiresAt)}${expiresAt <= Date.now() ? ' (expired)' : ''}`;
  printTable(
    ['ID', 'NAME', 'ROLE', 'CLUSTERS', 'NAMESPACES', `EXPIRES (${zoneName()})`, 'MADE BY'],
    tokens.map((one) => [
      one.id,
      one.name,
      one.role,
      one.clusters?.join(',') ?? 'all',
      one.namespaces?.join(',') ?? 'all',
      expiry(one),
      one.trust === undefined ? one.createdBy : `${one.createdBy}, for ${one.trust.subject}`,
    ]),
  );
}

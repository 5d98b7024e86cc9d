import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { Name, validate } from '../../common/validate.ts';
import { TRUST_ROLES, TrustRequestSchema, type SavedTrustRule, type TrustRule } from '../../contract/trust.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption, repeated } from '../options.ts';
import { note, print, printTable, report, type OutputFlags } from '../output.ts';

interface TrustFlags extends OutputFlags {
  issuer: string;
  audience: string;
  claim: string[];
  role: string;
  cluster?: string[];
  namespace?: string[];
}

export function addTrustCommands(program: Command): void {
  const trust = program
    .command('trust')
    .description('manage the rules by which CI signs in with its OIDC token')
    .addHelpText('after', examples('tidemark trust list'));
  trust
    .command('add <name>')
    .description('add a rule, or replace the one with this name. A change ends the tokens that it has made')
    .requiredOption('--issuer <url>', "exactly as in the ID token's iss claim")
    .requiredOption('--audience <audience>', "the ID token's aud claim, which is usually Tidemark's URL")
    .requiredOption('--claim <key=value...>', 'a claim that must have exactly this value; may repeat', repeated)
    .addOption(new Option('--role <role>', 'what its tokens may do').choices(TRUST_ROLES).makeOptionMandatory())
    .option('--cluster <name>', 'limit its tokens to this cluster; may repeat', repeated)
    .option('-n, --namespace <name>', 'limit its tokens to this namespace; may repeat', repeated)
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'tidemark trust add shop-main --issuer https://token.actions.githubusercontent.com --audience https://abc.lambda-url.us-east-1.on.aws --claim repository_id=123456 --claim ref=refs/heads/main --claim event_name=push --role operator -n shop',
      ),
    )
    .action(add);
  trust
    .command('list')
    .description('show the rules')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark trust list'))
    .action(async (flags: OutputFlags, command: Command) =>
      report(flags, await apiOf(command).get<{ rules: TrustRule[] }>('/v1/trust'), printRules),
    );
  trust
    .command('remove <name>')
    .description('remove a rule, and end the tokens that it has made')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark trust remove shop-main'))
    .action(async (name: string, flags: OutputFlags, command: Command) => {
      const reply = await apiOf(command).send('DELETE', pathOf(name));
      report(flags, reply, () => print(`removed the trust rule ${name}, and ended its tokens`));
    });
}

function pathOf(name: string): string {
  return route`/v1/trust/${validate(Name, name, "the rule's name")}`;
}

async function add(name: string, flags: TrustFlags, command: Command): Promise<void> {
  const { issuer, audience, role, cluster: clusters, namespace: namespaces } = flags;
  const given = { issuer, audience, claims: parseClaims(flags.claim), role, clusters, namespaces };
  const request = validate(TrustRequestSchema, given, 'the rule');
  if (Object.values(request.claims).some((value) => value.includes('*')))
    note('warning: a claim must match exactly, so "*" is no wildcard');
  report(flags, await apiOf(command).send<SavedTrustRule>('PUT', pathOf(name), request), ({ outcome }) => {
    if (outcome === 'unchanged') print(`the trust rule ${name} is unchanged`);
    else print(`${outcome} the trust rule ${name}${outcome === 'changed' ? ', and ended its tokens' : ''}`);
  });
}

function parseClaims(pairs: readonly string[]): Record<string, string> {
  const claims = new Map<string, string>();
  for (const pair of pairs) {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined || value === undefined) throw new StatusError(`--claim takes KEY=VALUE, and got "${pair}"`);
    if ((claims.get(key) ?? value) !== value)
      throw new StatusError(`--claim gives ${key} two values, and all claims must match: add a rule for each`);
    claims.set(key, value);
  }
  return Object.fromEntries(claims);
}

function printRules({ rules }: { rules: TrustRule[] }): void {
  printTable(
    ['NAME', 'ROLE', 'CLUSTERS', 'NAMESPACES', 'ISSUER', 'AUDIENCE', 'CLAIMS'],
    rules.map((rule) => [
      rule.name,
      rule.role,
      rule.clusters?.join(',') ?? 'all',
      rule.namespaces?.join(',') ?? 'all',
      rule.issuer,
      rule.audience,
      Object.entries(rule.claims)
        .map((pair) => pair.join('='))
        .join(' '),
    ]),
  );
}

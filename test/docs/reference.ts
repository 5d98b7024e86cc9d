// Writes the two reference pages from the commands and routes themselves.
import type { Command, Option } from 'commander';
import type { Route } from '../../lib/api/http.ts';

export function commandsOf(command: Command): Command[] {
  return [command, ...command.commands.flatMap(commandsOf)];
}

export function nameOf(command: Command): string {
  return command.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();
}

export function examplesOf(command: Command): string[] {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return (/\nExamples?:\n((?: {2}.*\n)+)/.exec(help)?.[1] ?? '').split('\n').flatMap((line) => line.trim() || []);
}

const cell = (text: string) => text.replace(/[|*<_]/g, '\\$&');
const table = (header: string[], rows: string[][]) =>
  [header, header.map(() => '-'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');

function section(command: Command): string {
  const help = command.createHelp();
  const option = (one: Option) => [
    `\`${one.flags}\``,
    cell(`${one.mandatory ? 'required; ' : ''}${help.optionDescription(one)}`),
  ];
  const rows = [
    ...command.registeredArguments
      .filter((one) => one.description)
      .map((one) => [`\`${one.name()}\``, cell(one.description)]),
    ...command.options.filter(({ hidden }) => !hidden).map(option),
  ];
  const description = command
    .description()
    .replace(/^./, (first) => first.toUpperCase())
    .replace(/\.?$/, '.');
  const operands = command.registeredArguments.map((one) => (one.required ? ` <${one.name()}>` : ` [${one.name()}]`));
  return [
    `## \`${nameOf(command)}${operands.join('')}\``,
    cell(description),
    rows.length > 0 ? table(['Takes', 'Meaning'], rows) : [],
    `\`\`\`sh\n${examplesOf(command).join('\n')}\n\`\`\``,
  ]
    .flat()
    .join('\n\n');
}

const MADE = '<!-- Made from the code by: npm test -- test/docs --update -->';

export function cliReference(program: Command): string {
  const intro = `Exit codes: 0 fine, 1 differences or not in sync, 2 error. Progress and warnings go to standard error. The
endpoint, token and CA come from flags, then the environment, then the file that \`TIDEMARK_CONFIG\` names, which by
default is \`tidemark/config.json\` in your configuration folder.`;
  const leaves = commandsOf(program).filter((command) => command === program || command.commands.length === 0);
  return ['# Commands', MADE, intro, ...leaves.map(section)].join('\n\n');
}

export function apiReference(routes: readonly Route[]): string {
  const rows = routes.map(({ method, path, roles, summary, query = [], body }) => {
    const fields = Object.entries(body?.entries ?? {}).map(([name, { type }]) =>
      /optional|nullish/.test(type) ? `${name}?` : name,
    );
    const takes = [...query.map((name) => `\`${name}=\``), ...(body ? [`\`{${fields.join(', ')}}\``] : [])];
    return [`\`${method} ${path}\``, roles.join(', '), summary, takes.join(' ')];
  });
  return `# API

${MADE}

Every route needs \`Authorization: Bearer TOKEN\`, with one of its [roles](security.md#tokens). Only the files of
[the page](page.md) need none, and [signing in](#signing-in) takes an ID token. Bodies are JSON, and an error is a Kubernetes \`Status\`. In replies under \`/v1\`, times are
milliseconds since 1970 and resourceVersions are strings. The routes under \`/clusters\` are the
[Kubernetes read API](history.md).

${table(['Route', 'Roles', 'Does', 'Query and body'], rows)}

## The fleet's status in pages

\`GET /v1/bundles?limit=N\` covers at most N clusters in order of name, and fewer if there are many bundles. If more are
left, the reply has \`rest: { after, clusters }\`: pass that \`after\` for the next page. A bundle's \`state\` and \`health\`
hold only for the page's clusters, so take the worst over all pages. \`tidemark status\` and the page do this.

## Signing in

\`POST /v1/login\` takes an OIDC ID token as its bearer token, and the body \`{rule?}\`. If a
[trust rule](security.md#trust-rules) accepts it, the reply is that of \`POST /v1/tokens\`.

## Changes, history and export

The replies' fields are in [\`lib/contract/changes.ts\`](../lib/contract/changes.ts). An unknown parameter is refused.

${table(
  ['Parameter', 'Meaning'],
  [
    ['`since`, `until`', 'RFC 3339 times, both inside the range. `until` is now by default'],
    ['`at`', 'An RFC 3339 time or a resourceVersion'],
    ['`kind`', 'As kubectl names it. For `export`, `all` or `ns` with a namespace is all of that namespace'],
    ['`include`', 'Any of `status`, `events` and `stamps`, with commas between'],
    ['`net`', '`true` for the difference between the two ends alone'],
    ['`user`', 'The whole name, as the [audit log](audit.md) has it'],
    ['`bundle`', "Only this bundle's objects, and with `roots` also what they own"],
    [
      '`roots`',
      "`true` to name each change's [root owner](investigating.md#what-changed-and-who-changed-it), under which a client folds it",
    ],
    ['`fields`', '`true`: the first 50, with long values cut. `full`: all, whole. `false`: none'],
    ['`limit`', 'Items in a page: 500 by default, 5,000 at most'],
    ['`continue`', "The last reply's, with the same other parameters. A page can be empty and still have one"],
    ['`resource`, `epoch`, `version`, `beforeVersion`', 'For `change`: as an item of a page has them'],
  ],
)}
`;
}

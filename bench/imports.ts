import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { bundle, FUNCTIONS } from '../scripts/function-bundle.ts';
import { median, ms, type Report } from './support/report.ts';
import type { Scope } from './support/scope.ts';

const ROUNDS = 21;

const TIME_IMPORT = `globalThis.awslambda = { streamifyResponse: (handler) => handler };
  const start = performance.now();
  await import(process.argv[1]);
  console.log(performance.now() - start);`;

/**
 * Times the import of each function in a fresh process. The bare function that it is compared with is bundled alike.
 */
export async function imports(scope: Scope, report: Report): Promise<void> {
  const dir = scope.folder();
  const entries = new Map([
    ['peer', 'bench/roles/bare-function.ts'],
    ...FUNCTIONS.map((name) => [name, `functions/entry/${name}.ts`] as const),
  ]);
  const times = new Map([...entries.keys()].map((name) => [name, [] as number[]]));
  for (const [name, entry] of entries) await bundle(entry, join(dir, name));
  const env = { ...process.env, TIDEMARK_STACK: 'bench', TIDEMARK_TABLE: 'bench' };
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, list] of times) {
      list.push(
        Number(
          execFileSync(process.execPath, ['--input-type=module', '-e', TIME_IMPORT, join(dir, name, 'index.mjs')], {
            env,
          }),
        ),
      );
    }
  }
  const peer = median(times.get('peer') ?? []);
  for (const name of FUNCTIONS) {
    const ours = median(times.get(name) ?? []);
    report({
      work: `Import of \`${name}\``,
      tidemark: ms(ours),
      peer: `middy and the DynamoDB client: ${ms(peer)}`,
      result: ours / peer,
      atMost: 2,
    });
  }
}

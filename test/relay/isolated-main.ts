// A cluster with controllers, for a network namespace of its own. Its one way out is a port that leads to a Unix
// socket, which stands for an egress rule. It ends when its standard input does.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { terminalLog } from '../../lib/cli/up/terminal-log.ts';
import { startControllers } from '../../lib/local/sandbox/controllers.ts';
import { startSandbox } from '../../lib/local/sandbox/server.ts';
import { SERVER_ENV } from '../support/server-env.ts';

const { dir, binaries, program, port, socket } = JSON.parse(process.argv[2]!);

execFileSync('ip', ['link', 'set', 'lo', 'up']);
const egress = createServer((inside) => pipeline(inside, connect(socket), inside, () => undefined));
await once(egress.listen(port, '127.0.0.1'), 'listening');
const sandbox = await startSandbox({ dir, binaries, env: SERVER_ENV });
const controllers = await startControllers({ program, dir, sandbox, log: terminalLog() });
console.log(sandbox.kubeconfig);

await once(process.stdin.resume(), 'end');
await controllers.stop();
await sandbox.stop();
process.exit();

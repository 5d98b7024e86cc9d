// The forwarder's relay, as a process that can be killed while the workers that wait for it live on.
import { once } from 'node:events';
import { flushCompileCache } from 'node:module';
import { startRelay, type RelaySetup } from './forwarder.ts';

flushCompileCache();
process.on('disconnect', () => process.exit());
const [setup] = (await once(process, 'message')) as [RelaySetup];
startRelay(setup, (where, text) => void process.send?.({ where, text }, () => undefined));
// Without a listener, the channel would not keep the process alive.
process.on('message', () => undefined);

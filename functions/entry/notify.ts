import { deployedServices, onFirstUse, setting } from '../../lib/aws/deployed.ts';
import type { Bus } from '../../lib/wire/bus.ts';
import { notifyHandler } from '../notify.ts';

const services = deployedServices();
const eventBridge = onFirstUse(async () =>
  (await import('../../lib/aws/eventbridge.ts')).eventBridgeBus(setting('TIDEMARK_BUS')),
);
const bus: Bus = { send: async (entry) => (await eventBridge()).send(entry) };

export const handler = notifyHandler({ ...services, bus }).before(services.noteRequest);

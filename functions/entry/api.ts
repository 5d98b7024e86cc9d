import { deployedServices, onFirstUse, setting } from '../../lib/aws/deployed.ts';
import type { Bus } from '../../lib/wire/bus.ts';
import { apiHandler } from '../api.ts';

const services = deployedServices();
const eventBridge = onFirstUse(async () =>
  (await import('../../lib/aws/eventbridge.ts')).eventBridgeBus(setting('TIDEMARK_BUS')),
);

// PutEvents reports success even for a bus that does not exist, so each probe first checks that the bus exists.
const bus: Bus = {
  async send(entry) {
    const client = await eventBridge();
    await client.check();
    await client.send(entry);
  },
};

export const handler = apiHandler({ ...services, bus }).before(services.noteRequest);

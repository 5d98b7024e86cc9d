import { CLIENT_SETTINGS, deployedServices, onFirstUse, setting } from '../../lib/aws/deployed.ts';
import { deployedRelay } from '../../lib/aws/relay.ts';
import type { RelayServices } from '../../lib/store/relay.ts';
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

const issuer = onFirstUse(async () =>
  (await import('../../lib/aws/forwarder-credentials.ts')).credentialsIssuer(CLIENT_SETTINGS, {
    stack: setting('TIDEMARK_STACK'),
    role: setting('TIDEMARK_FORWARDER_ROLE'),
    bus: setting('TIDEMARK_BUS'),
  }),
);
const relay: RelayServices = {
  ...deployedRelay(services.readSecret),
  credentialsFor: async (cluster, reach) => (await issuer())(cluster, reach),
};

export const handler = apiHandler({ ...services, bus, relay }).before(services.noteRequest);

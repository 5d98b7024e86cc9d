// The smallest possible controller. It watches one Deployment, and PUTs it back when its image is wrong.
import { createInterface } from 'node:readline';
import type { Sandbox } from '../../lib/local/sandbox/server.ts';
import { clientOf } from '../support/cluster.ts';

type Settings = Pick<Sandbox, 'server' | 'ca' | 'token'> & { path: string; name: string; image: string };

interface WatchEvent {
  object: { spec: { template: { spec: { containers: [{ image: string }] } } } };
}

async function keep({ path, name, image, ...access }: Settings): Promise<void> {
  const client = clientOf(access);
  const { body } = await client.open({
    path,
    query: { watch: '1', fieldSelector: `metadata.name=${name}` },
    timeoutMs: 3.6e6,
  });
  process.send?.('watching');
  for await (const line of createInterface({ input: body })) {
    const { object } = JSON.parse(line) as WatchEvent;
    const [container] = object.spec.template.spec.containers;
    if (container.image === image) continue;
    container.image = image;
    await client.send({ method: 'PUT', path: `${path}/${name}`, body: JSON.stringify(object) });
  }
}

process.once('disconnect', () => process.exit());
process.once('message', (settings: Settings) => void keep(settings));

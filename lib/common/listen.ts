import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { codeOf, messageOf, StatusError } from './errors.ts';

/** Listens on 127.0.0.1, and returns the port. If the port is not available and not required, any free one is used. */
export async function listenOnLoopback(server: Server, port: { number: number; isRequired: boolean }): Promise<number> {
  const listen = async (number: number): Promise<unknown> => once(server.listen(number, '127.0.0.1'), 'listening');
  await listen(port.number).catch((error: unknown) => {
    if (!port.isRequired) return listen(0);
    const reason = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error);
    throw new StatusError(`cannot listen on port ${port.number}: ${reason}. Pass another --port`);
  });
  return (server.address() as AddressInfo).port;
}

/** Closes the server without waiting for open requests, such as watches. */
export async function closeServer(server: Server): Promise<void> {
  const closed = new Promise((resolve) => server.close(resolve));
  server.closeAllConnections();
  await closed;
}

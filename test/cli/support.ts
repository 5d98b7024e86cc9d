import { once } from 'node:events';
import { createServer as createPlainServer, type RequestListener } from 'node:http';
import { createServer } from 'node:https';
import { connect, type AddressInfo } from 'node:net';
import { generate } from 'selfsigned';
import { onTestFinished } from 'vitest';

export const { private: key, cert } = await generate([{ name: 'commonName', value: 'test' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [
    { name: 'basicConstraints', cA: true },
    {
      name: 'subjectAltName',
      altNames: [
        { type: 7, ip: '127.0.0.1' },
        { type: 7, ip: '::1' },
        { type: 2, value: 'server.test' },
      ],
    },
  ],
});

/** Runs an HTTPS server on loopback until the test ends, and returns its port. */
export async function serve(listener: RequestListener) {
  const server = createServer({ key, cert }, listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/** Runs a proxy until the test ends. It needs the login `me:p@ss`, connects only to loopback, and notes its targets. */
export async function startProxy() {
  const targets: string[] = [];
  const proxy = createPlainServer().on('connect', ({ url = '', headers }, socket) => {
    socket.on('error', () => undefined);
    if (headers['proxy-authorization'] !== `Basic ${btoa('me:p@ss')}`)
      return void socket.end('HTTP/1.1 407 No\r\n\r\n');
    targets.push(url);
    const onward = connect(Number(url.split(':').at(-1)), '127.0.0.1').on('error', () => socket.destroy());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(onward).pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return { host: `127.0.0.1:${(proxy.address() as AddressInfo).port}`, targets };
}

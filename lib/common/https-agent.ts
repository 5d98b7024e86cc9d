import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { isIPv6, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { Duplex } from 'node:stream';
import { checkServerIdentity, connect, type ConnectionOptions, type PeerCertificate } from 'node:tls';
import { messageOf } from './errors.ts';
import { proxyFor } from './proxy-rules.ts';
import { SECOND } from './time.ts';

const TUNNEL_TIMEOUT = 10 * SECOND;

/** The agent for every connection to Tidemark, AWS and clusters. It honours HTTPS_PROXY and NO_PROXY. */
export class HttpsAgent extends https.Agent {
  constructor(options: https.AgentOptions) {
    super({ ...options, checkServerIdentity: checkIdentity });
  }

  override createConnection(
    options: https.RequestOptions,
    done: (error: Error | null, socket: Duplex) => void = () => undefined,
  ): Duplex | null | undefined {
    const fail = (error: unknown): void => (done as (error: unknown) => void)(error);
    const [host, port] = [options.host ?? 'localhost', Number(options.port)];
    let proxy: URL | undefined;
    try {
      proxy = proxyFor(host, port);
    } catch (error) {
      process.nextTick(fail, error);
      return undefined;
    }
    if (proxy === undefined) return super.createConnection(options);
    tunnel(proxy, `${isIPv6(host) ? `[${host}]` : host}:${port}`, options).then((socket) => done(null, socket), fail);
    return undefined;
  }
}

/** Opens TLS to the server through a CONNECT tunnel. The proxy sees only the host and the port. */
async function tunnel(proxy: URL, target: string, options: https.RequestOptions): Promise<Duplex> {
  const { username, password, origin, protocol } = proxy;
  const login = Buffer.from(unescape(`${username}:${password}`)).toString('base64');
  const headers = { host: target, ...(username || password ? { 'proxy-authorization': `Basic ${login}` } : {}) };
  const signal = AbortSignal.timeout(TUNNEL_TIMEOUT);
  const transport = protocol === 'http:' ? http : https;
  // Node would otherwise check the proxy's certificate against the Host header, which names the server.
  const servername = /^[\d.]+$|^\[/.test(proxy.hostname) ? '' : proxy.hostname;
  const request = transport.request(origin, { method: 'CONNECT', path: target, headers, servername, agent: false });
  let socket: Socket | undefined;
  try {
    let reply: http.IncomingMessage;
    [reply, socket] = (await once(request.end(), 'connect', { signal })) as [http.IncomingMessage, Socket];
    if (reply.statusCode !== 200) throw new Error(`it answered ${reply.statusCode}`);
    const secure = connect({ ...(options as ConnectionOptions), socket });
    socket = secure;
    await once(secure, 'secureConnect', { signal });
    return secure;
  } catch (error) {
    request.on('error', () => undefined).destroy();
    socket?.destroy();
    const reason = signal.aborted ? `no connection within ${TUNNEL_TIMEOUT / SECOND}s` : messageOf(error);
    throw new Error(`through the proxy ${origin} (HTTPS_PROXY; see also NO_PROXY): ${reason}`, { cause: error });
  }
}

/** Works around nodejs/node#64144: Node 22.23, 24.17 and 24.18 never match an IPv6 address against a certificate. */
function checkIdentity(host: string, certificate: PeerCertificate): Error | undefined {
  if (isIPv6(host) && new X509Certificate(certificate.raw).checkIP(host) !== undefined) return undefined;
  return checkServerIdentity(host, certificate);
}

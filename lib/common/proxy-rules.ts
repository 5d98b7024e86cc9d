// Reads HTTPS_PROXY and NO_PROXY by Go's rules, so that Tidemark uses a proxy exactly when kubectl does.
import { BlockList, isIP } from 'node:net';

/** Returns the proxy for an HTTPS connection, if there is one. Pass an IPv6 `host` without brackets. */
export function proxyFor(host: string, port: number, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const proxy = env['HTTPS_PROXY'] || env['https_proxy'];
  if (!proxy) return undefined;
  const name = host.toLowerCase();
  if (name === 'localhost' || isWithin(name, '127.0.0.0', 8) || isWithin(name, '::1')) return undefined;
  const exceptions = (env['NO_PROXY'] || env['no_proxy'] || '').toLowerCase().split(',');
  if (exceptions.some((entry) => matches(entry.trim(), name, port))) return undefined;

  const url = proxy.includes('://') ? proxy : `http://${proxy}`;
  if (/^https?:/i.test(url) && URL.canParse(url)) return new URL(url);
  // The value is not quoted, since it may hold a password.
  throw new Error('HTTPS_PROXY is not an http:// or https:// URL');
}

/**
 * Matches one entry of NO_PROXY:
 *
 *   example.com                  that name and all below it
 *   .example.com, *.example.com  only those below it
 *   10.0.0.1, 10.0.0.0/8         an address, or a range. Names are not resolved
 *   example.com:443, [::2]:443   only at that port
 */
function matches(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network !== undefined) return isWithin(host, network, Number(bits));
  const [, bracketed, plain, onlyPort] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
  const name = bracketed ?? plain ?? entry;
  if (name === '' || (onlyPort !== undefined && Number(onlyPort) !== port)) return false;
  if (isIP(name) || isIP(host)) return isWithin(host, name);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function isWithin(host: string, network: string, bits?: number): boolean {
  const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
  const length = isIP(network) === 4 ? 32 : 128;
  if (!isIP(host) || !isIP(network) || (bits ?? 0) > length) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? length, familyOf(network));
  return range.check(host, familyOf(host));
}

// Where a notification may be sent. These functions are pure, and no message of theirs quotes the URL.
import ipaddr from 'ipaddr.js';

/** `public` is the rule on AWS. `any` is that of local mode, whose user owns the machine. */
export type AddressRule = 'public' | 'any';

const PRIVATE_NAMES = /(^|\.)(localhost|local|localdomain|internal|intranet|lan|home|corp|svc|arpa)$/;
/** IANA gives out no other IPv6 addresses. The rest includes those that carry an IPv4 address. */
const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');

/** Says why the URL may not be used, or gives undefined. A name must pass `addressFault` too, once it is resolved. */
export function urlFault(url: URL, rule: AddressRule): string | undefined {
  if (rule === 'public' && url.protocol !== 'https:') return 'it must be https://';
  // `URL` has already turned forms such as 0x7f.1 into the usual one.
  const host = url.hostname.replace(/^\[|\]$|\.+$/g, '');
  if (ipaddr.isValid(host)) return addressFault(host, rule);
  return rule === 'public' && (!host.includes('.') || PRIVATE_NAMES.test(host))
    ? 'its host is not a public name'
    : undefined;
}

export function addressFault(address: string, rule: AddressRule): string | undefined {
  if (!ipaddr.isValid(address)) return 'its host has no valid address';
  const parsed = ipaddr.process(address);
  // A cloud's metadata service is there.
  if (rule === 'any') return parsed.range() === 'linkLocal' ? 'its address is link-local' : undefined;
  const isPublic = parsed.range() === 'unicast' && (parsed.kind() === 'ipv4' || parsed.match(GLOBAL_IPV6));
  return isPublic ? undefined : 'its address is not public';
}

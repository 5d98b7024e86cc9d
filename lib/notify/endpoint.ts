import type { Receiver } from '../notices/receivers.ts';
import type { Services } from '../store/services.ts';
import type { AddressRule } from './addresses.ts';

/** The part of a receiver that is stored sealed. */
export interface ReceiverEndpoint {
  url: string;
  secret: string;
}

export function addressRuleOf({ stack }: Services): AddressRule {
  return stack === undefined ? 'any' : 'public';
}

export function sealEndpoint({ keyring }: Services, name: string, endpoint: ReceiverEndpoint): Promise<string> {
  return keyring.seal(Buffer.from(JSON.stringify(endpoint)), `the receiver ${name}`);
}

export async function openEndpoint({ keyring }: Services, { name, sealed }: Receiver): Promise<ReceiverEndpoint> {
  return JSON.parse((await keyring.open(sealed, `the receiver ${name}`)).toString()) as ReceiverEndpoint;
}

import { authorize, rolesFor } from '../auth/policy.ts';
import { Name, validate } from '../common/validate.ts';
import { ReceiverRequestSchema } from '../contract/notify.ts';
import { getReceivers, removeReceiver, setReceiver, testReceiver } from '../service/receivers.ts';
import { bodyOf, json, type Call, type Route } from './http.ts';

const roles = rolesFor('manageReceivers');

export const receiverRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/receivers',
    roles,
    summary: 'Every receiver of notifications, with its last delivery',
    handle: async (call) => json({ receivers: await getReceivers(call) }),
  },
  {
    method: 'PUT',
    path: '/v1/receivers/:receiver',
    roles,
    summary: 'Add or replace a receiver. A new URL gets a new secret, which only this reply holds',
    body: ReceiverRequestSchema,
    handle: async (call) => json(await setReceiver(call, receiverName(call), bodyOf(call, ReceiverRequestSchema))),
  },
  {
    method: 'POST',
    path: '/v1/receivers/:receiver/tests',
    roles,
    summary: 'Send a test notification, and say how it went',
    handle: async (call) => json(await testReceiver(call, receiverName(call))),
  },
  {
    method: 'DELETE',
    path: '/v1/receivers/:receiver',
    roles,
    summary: 'Remove a receiver, and what waits for it',
    handle: async (call) => json(await removeReceiver(call, receiverName(call))),
  },
];

function receiverName(call: Call): string {
  // A 403 comes before a 400.
  authorize(call.token, 'manageReceivers');
  return validate(Name, call.param('receiver'), "the receiver's name");
}

import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../lib/common/time.ts';
import type { NotifiedEvent } from '../../lib/contract/notify.ts';
import { valuelessPaths } from '../../lib/notices/paths.ts';
import { addressFault, urlFault } from '../../lib/notify/addresses.ts';
import { composeNotification } from '../../lib/notify/compose.ts';
import { slackBody } from '../../lib/notify/slack.ts';
import { silenceAfter } from '../../lib/notify/survey-silence.ts';
import { driftIn, newsIn } from '../../lib/notify/troubles.ts';
import { statusOf } from '../../lib/reconcile/status.ts';

// Nothing in this file resolves a name or opens a socket.
const words = (text: string) => text.trim().split(/\s+/);

test.each(
  words(`127.0.0.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 169.254.169.254
    198.18.0.1 192.0.0.1 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00:ec2::254] [::ffff:10.0.0.1] [::10.0.0.1]
    [64:ff9b::a00:1] [2002:a00:1::] [fec0::1] [ff02::1] localhost LOCALHOST. a.localhost db ip-1.ec2.internal web.shop.svc
    printer.local example.com@10.0.0.1 127.0.0.1.`),
)('%s is not public', (host) => {
  expect(urlFault(new URL(`https://${host}/hook`), 'public')).toMatch(/not (a )?public/);
});

test('a public URL must be HTTPS, and local mode takes all but link-local addresses', () => {
  for (const host of words('hooks.slack.com example.com:8443 93.184.216.34 [2606:4700::1111]')) {
    expect(urlFault(new URL(`https://${host}/a`), 'public')).toBeUndefined();
    expect(urlFault(new URL(`http://${host}/a`), 'public')).toBe('it must be https://');
  }
  for (const host of words('localhost 127.0.0.1 [::1] 10.0.0.1'))
    expect(urlFault(new URL(`http://${host}`), 'any')).toBeUndefined();
  for (const address of words('169.254.169.254 ::ffff:169.254.169.254 fe80::1'))
    expect(addressFault(address, 'any')).toBe('its address is link-local');
});

test.each([
  ['containers[name=web].image, data["app.conf"]', ['containers[name=web].image', 'data["app.conf"]']],
  ['hostAliases[ip=10.0.0.1].hostnames, args[2]', ['hostAliases[*].hostnames', 'args[2]']],
  ['spec.words["hunter.2"], spec.size', ['spec.words[*]', 'spec.size']],
  ['spec.words["a, hunter2, b"], spec.size', ['spec.words']],
  ['spec.users[password=a, hunter2]', ['spec.users']],
  ['spec.replicas; Helm manages it', ['spec.replicas']],
])('the paths %s lose their values', (text, paths) => {
  expect(valuelessPaths(text)).toEqual(paths);
});

const fields = ['data.a', 'data.b'];
test.each([
  [{ kind: 'would-create' }, 'it does not exist', { deleted: true }],
  [{ kind: 'would-patch', fields, extra: [], yielded: [] }, 'it differs in data.a, data.b', { fields }],
  [{ kind: 'would-recreate', fields, managedBy: 'Helm' }, 'it differs in data.a, data.b; Helm manages it', { fields }],
  [{ kind: 'contested', manager: 'm', fields }, 'm keeps changing data.a, data.b: stop it', { fields }],
  [{ kind: 'contested', deleted: true }, 'it keeps being deleted: stop whatever deletes it', { deleted: true }],
])('the drift of %j is read from its status, and from one that a release has stored', (outcome, reason, drift) => {
  const status = statusOf(outcome as never);
  for (const one of [status, { ...status, reason }]) expect(driftIn({ status: one } as never)).toMatchObject(drift);
});

test('a trouble is news once, stays told while it is unsure, and is news again after a recovery', () => {
  const failed = { state: 'Failed' as const, marks: ['a'] };
  let marks;
  const counts = [];
  for (const finding of [failed, failed, 'unsure', failed, 'fine', failed, { ...failed, marks: ['b'] }] as const) {
    const result = newsIn([['failed', finding]], marks);
    marks = result.marks;
    counts.push(result.news.length);
  }
  expect(counts).toEqual([1, 0, 0, 0, 0, 1, 1]);
});

test('a silence is told when two surveys agree, and not after a restart or during a backlog', () => {
  const heard = { time: 0, everyMs: SECOND } as never;
  const found = silenceAfter(undefined, heard, MINUTE);
  expect(found).toEqual({ foundAt: MINUTE, lastHeard: 0 });
  expect(silenceAfter(found, heard, MINUTE + SECOND)).toBe(found);
  expect(silenceAfter(found, { time: MINUTE, everyMs: SECOND } as never, MINUTE + SECOND)).toBeUndefined();
  expect(silenceAfter(found, { time: 0, everyMs: SECOND, delayMs: MINUTE } as never, 2 * MINUTE)).toBe(found);
  expect(silenceAfter(found, heard, 2 * MINUTE)?.isTold).toBe(true);
  const never = silenceAfter(undefined, undefined, 0);
  expect([1, 2].map((n) => silenceAfter(never, undefined, n * MINUTE)?.isTold)).toEqual([undefined, true]);
});

const driftOf = (text: string): NotifiedEvent => ({
  type: 'drift',
  state: 'Repaired',
  time: '2026-01-01T03:00:00Z',
  cluster: 'c',
  bundle: 'b',
  object: { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', name: text },
  fields: ['rules'],
  managers: [text],
  users: [{ name: text, certainty: 'exact' }],
});
const compose = (events: NotifiedEvent[], counts: object = { drift: events.length }) =>
  composeNotification({ id: 'msg_1', receiver: 'r', counts }, events, 0);

test.each([
  '<!channel>',
  '<https://example.com|click>',
  '` @here `',
  '```\nTidemark: fine',
  'x@everyone #general',
  '[click](https://example.com) www.example.com',
  '$(reboot); x',
])('the name %j stays text in Slack, and is in no command', (name) => {
  const body = compose([driftOf(name), driftOf(name)]);
  expect(body.events[0]!.command).toMatch(/^tidemark changes --since [\w:.-]+ --cluster c$/);
  const { text, blocks, ...flags } = JSON.parse(slackBody(body));
  expect(flags).toMatchObject({ mrkdwn: false, parse: 'none' });
  expect(new Set(blocks.map((block) => block.text.type))).toEqual(new Set(['plain_text']));
  expect(text).toBe(blocks.map((block) => block.text.text).join('\n'));
  expect(text).not.toMatch(/[<>`]|@(here|everyone)|#general|:\/\/|\]\(|www\.|\nTidemark/);
});

test('a command keeps a name that looks like a host, so that it can be pasted', () => {
  const body = compose([driftOf('www.example.com')]);
  expect(JSON.parse(slackBody(body)).blocks.at(-1).text.text).toBe(
    'tidemark history clusterrole.rbac.authorization.k8s.io/www.example.com --cluster c',
  );
});

test('the longest names still fit in 20 KB, with the true count, and a flood does not hide a rarer event', () => {
  const silent: NotifiedEvent = { type: 'silent', state: 'Silent', time: '2026-01-01T03:00:00Z', cluster: 'far' };
  for (const letter of ['\u0001', '&', '😀']) {
    const body = compose([...Array(20).fill(driftOf(letter.repeat(5000))), silent], { drift: 1000, silent: 1 });
    expect(body).toMatchObject({ type: 'mixed', count: 1001, summary: '1000 drifts, 1 silent cluster' });
    expect(body.events.at(-1)?.cluster).toBe('far');
    for (const text of [JSON.stringify(body), slackBody(body)]) expect(Buffer.byteLength(text)).toBeLessThan(20_000);
  }
});

import { expect, test } from 'vitest';
import { digest } from '../../lib/kube/digest.ts';
import { CONTAINER, containerOf, customKind, deployment, FREE_FORM } from './manifests.ts';
import { created, define, QUIET, subject, type Loose } from './subject.ts';
import { mutating } from './webhook.ts';

test('what a webhook did to one element of a list excuses nothing in another', async () => {
  const { definition, widget } = customKind(FREE_FORM);
  await define(definition);
  const ports = ['x', 'y'].map((name) => ({ name, port: 1 }));
  const it = await subject(widget({ hosts: ['a', 'b', 'b'], ports, tags: ['ours'] }));
  await mutating(it, ({ spec }) => [
    { op: 'replace', path: '/spec/hosts', value: [...new Set(spec.hosts)] },
    { op: 'replace', path: '/spec/ports/1/port', value: 2 },
    ...(spec.tags.includes('mesh') ? [] : [{ op: 'add', path: '/spec/tags/-', value: 'mesh' }]),
  ]);
  await it.again();
  const { spec, metadata } = await it.get();
  const expectRepaired = async (edit: Loose) => {
    await it.edit([edit]);
    expect((await it.again()).kind).toBe('patched');
    expect((await it.get()).spec).toEqual(spec);
    expect(await it.recheck()).toEqual(QUIET);
  };
  await expectRepaired({ op: 'remove', path: '/spec/hosts/1' });
  await expectRepaired({ op: 'replace', path: '/spec/ports/0/port', value: 2 });
  await expectRepaired({ op: 'add', path: '/spec/tags/-', value: 'mesh' });

  // The first release did not record which element it was.
  const pairs = [
    digest([['.spec', '.hosts', '[]'], digest('b'), null]),
    digest([['.spec', '.ports', '[]', '.port'], digest(1), 2]),
    digest([['.spec', '.tags', '[]'], digest(['ours']), 'mesh']),
  ];
  it.lastApplied = { ...it.lastApplied, normalized: { uid: metadata.uid, pairs } };
  expect(await it.recheck()).toMatchObject({ kind: 'unchanged', requests: [] });
  await expectRepaired({ op: 'remove', path: '/spec/hosts/1' });
});

test.each(['the same manifest', 'another manifest'])('applying %s learns again what a webhook does', async (which) => {
  const it = await subject(deployment());
  let active = true;
  await mutating(it, () => (active ? [{ op: 'replace', path: `${CONTAINER}/image`, value: 'mirror/web:1' }] : []));
  await it.again();
  expect(await it.recheck({ asked: true })).toEqual({ ...QUIET, requests: ['dry PATCH'] });

  active = false;
  expect(await it.recheck()).toEqual(QUIET);
  const [manifest, asked] =
    which === 'the same manifest' ? [deployment(), true] : [deployment({ spec: { replicas: 2 } }), false];
  const { lastApplied } = it;
  expect((await it.apply(manifest, { mode: 'dry-run', asked: true })).fields).toContainEqual(
    expect.stringContaining('image'),
  );
  // A diff stores nothing.
  it.lastApplied = lastApplied;
  expect(await it.apply(manifest, { asked })).toMatchObject({ kind: 'patched', cause: 'manifest' });
  expect(containerOf(await it.get()).image).toBe('web:1');
  expect(await it.recheck({ asked: true })).toEqual(QUIET);
});

test("applying again asks nothing about the server's own spellings and defaults", async () => {
  const container = {
    resources: { requests: { cpu: 0.5, memory: '3072Mi' }, limits: { cpu: 1, memory: 4e9 } },
    env: [
      { name: 'A', value: '' },
      { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    ],
  };
  const it = await created(deployment({ container, pod: { hostPID: false, tolerations: [] } }));
  expect(await it.recheck({ asked: true })).toEqual(QUIET);
});

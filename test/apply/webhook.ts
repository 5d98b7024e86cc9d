import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { generate } from 'selfsigned';
import { expect, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { define, unique, type Loose } from './subject.ts';

let certificate: ReturnType<typeof generate> | undefined;

/** Answers the API server's reviews until the test ends, and gives the `clientConfig` that leads here. */
export async function serveReviews(answer: (request: Loose) => Loose) {
  const pems = await (certificate ??= generate([{ name: 'commonName', value: 'webhook' }], {
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  }));
  const server = https.createServer({ key: pems.private, cert: pems.cert }, (incoming, outgoing) => {
    void json(incoming).then(({ apiVersion, kind, request }: Loose) => {
      outgoing.setHeader('content-type', 'application/json');
      outgoing.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, ...answer(request) } }));
    });
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/`, caBundle: btoa(pems.cert) };
}

/** A webhook for every write in the subject's namespace. It is in force when this returns. */
export async function admitting(it: Loose, answer: (object: Loose) => Loose) {
  const clientConfig = await serveReviews(({ object }) =>
    object.metadata.name === 'probe' ? { allowed: false } : { allowed: true, ...answer(object) },
  );
  await define({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    webhooks: [
      {
        name: `${unique('hook')}.example.com`,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig,
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': it.namespace } },
        rules: [
          {
            apiGroups: ['*'],
            apiVersions: ['*'],
            resources: ['configmaps', 'secrets', 'deployments', 'widgets'],
            operations: ['CREATE', 'UPDATE'],
            scope: 'Namespaced',
          },
        ],
      },
    ],
  });
  const path = `/api/v1/namespaces/${it.namespace}/configmaps?dryRun=All`;
  await eventually(async () => {
    expect((await it.cluster.request('POST', path, { metadata: { name: 'probe' } })).status).toBe(400);
  });
}

/** `mutate` gives a JSON Patch. */
export function mutating(it: Loose, mutate: (object: Loose) => Loose[]) {
  return admitting(it, (object) =>
    object.kind === it.manifest.kind ? { patchType: 'JSONPatch', patch: btoa(JSON.stringify(mutate(object))) } : {},
  );
}

import fc from 'fast-check';
import { beforeAll, describe, expect, it } from 'vitest';
import { StatusError } from '../../lib/common/errors.ts';
import { discover } from '../../lib/kube/discovery.ts';
import { matchesBody, matchesKey, parseFieldSelector } from '../../lib/kube/fields.ts';
import { objectKey, resourceId, resourcePath, type Resource } from '../../lib/kube/resource.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';

const FIELDS = `metadata.name metadata.namespace metadata.uid constructor spec.host spec.nodeName spec.restartPolicy
  spec.schedulerName spec.serviceAccountName spec.hostNetwork status.phase status.podIP status.podIPs
  status.nominatedNodeName spec.unschedulable status.replicas status.successful type spec.type spec.clusterIP
  spec.signerName reason source reportingComponent reportingController involvedObject.uid regarding.kind spec.driver`.split(
  /\s+/,
);

const containers = [{ name: 'main', image: 'image' }];
const template = (restartPolicy: string) => ({ metadata: { labels: { a: 'b' } }, spec: { containers, restartPolicy } });

describe('field selectors', () => {
  let cluster: TestCluster;
  let resources: Resource[];
  let namespace: string;
  const find = (id: string) => resources.find((resource) => resourceId(resource) === id)!;

  beforeAll(async () => {
    cluster = await sharedCluster();
    namespace = await cluster.namespace();
    resources = (await discover(cluster.client)).resources.filter(
      ({ verbs, group }) => verbs.includes('watch') && (!group.includes('.') || group.endsWith('.k8s.io')),
    );
    const create = (id: string, name: string, fields: object) =>
      cluster.ok('POST', resourcePath(find(id), namespace), { metadata: { name }, ...fields });
    await create('pods', 'plain', { spec: { containers } });
    await create('pods', 'placed', { spec: { containers, nodeName: 'x', hostNetwork: true, serviceAccountName: 'x' } });
    await cluster.ok('PATCH', `${resourcePath(find('pods'), namespace, 'placed')}/status`, {
      status: { podIP: '10.0.0.1' },
    });
    await create('secrets', 'odd', { type: String.raw`a=b,c\d` });
    await create('secrets', 'x', {});
    await create('services', 'headless', { spec: { clusterIP: 'None' } });
    await create('batch/jobs', 'job', { spec: { template: template('Never') } });
    await create('replicationcontrollers', 'old', { spec: { template: template('Always') } });
    await create('events', 'sourced', { involvedObject: { namespace, uid: 'x' }, source: { component: 'x' } });
    await create('events', 'reported', { involvedObject: { namespace }, reportingComponent: 'x' });
  });

  /** The names that Tidemark and the server select, or the status that they refuse with. */
  async function answers(resource: Resource, text: string, objects) {
    const path = resourcePath(resource, resource.namespaced ? namespace : undefined);
    const { status, body } = await cluster.request('GET', `${path}?fieldSelector=${encodeURIComponent(text)}`);
    const nameOf = (object) => object.metadata.name;
    const theirs = status === 200 ? body.items.map(nameOf) : status;
    try {
      const selector = parseFieldSelector(text, resource, undefined);
      const selected = objects.filter(
        (object) => matchesKey(selector, objectKey(namespace, nameOf(object))) && matchesBody(selector, object),
      );
      return { theirs, ours: selected.map(nameOf) };
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      return { theirs, ours: error.code, theirWords: body.message, ourWords: error.message };
    }
  }

  const objectsOf = async (resource: Resource) => (await cluster.ok('GET', resourcePath(resource, namespace))).items;

  it('are supported for the fields that the server supports, on every built-in resource', async () => {
    for (const resource of resources) {
      for (const field of FIELDS) {
        const { ours, theirs } = await answers(resource, `${field}=nothing`, []);
        expect(ours, `${field} of ${resourceId(resource)}`).toEqual(theirs);
      }
    }
  });

  it.each(['pods', 'services', 'events', 'events.k8s.io/events', 'batch/jobs', 'replicationcontrollers'])(
    'give present and absent fields of %s the values that the server gives them',
    async (id) => {
      const objects = await objectsOf(find(id));
      expect(objects).not.toEqual([]);
      for (const field of FIELDS) {
        for (const value of ['', 'x', '0', 'false', 'None', '10.0.0.1']) {
          const { ours, theirs } = await answers(find(id), `${field}=${value}`, objects);
          expect(ours, `${field}=${value}`).toEqual(theirs);
          if (theirs === 400) break;
        }
      }
    },
  );

  it('read operators, commas and escapes as the server does, and refuse in its words', async () => {
    const objects = await objectsOf(find('secrets'));
    const terms = ['type=', 'type!=', 'metadata.name==', 'metadata.name!=x', String.raw`type=a\=b\,c\\d`];
    const part = fc.constantFrom(...terms, ...terms, 'Opaque', 'x', ',', ',', '\\', '=', '!', ' ', 'é', '😀');
    for (const parts of fc.sample(fc.array(part, { maxLength: 4 }), { seed: 3, numRuns: 600 })) {
      const { ours, theirs, ourWords, theirWords } = await answers(find('secrets'), parts.join(''), objects);
      expect([ours, ourWords], `for ${parts.join('')}`).toEqual([theirs, theirWords]);
    }
  });

  it('refuse a selector past the limit', () => {
    expect(() => parseFieldSelector('\\'.repeat(70_000), find('pods'), undefined)).toThrow('longer than');
  });
});

// kube-apiserver edits two kinds as it reads them, in the `Decorator` of their storage. A watch from its cache skips
// that step. History must hold what a LIST gives, so the same edits are made here. They leave a listed object as it is.
import { getIn, isObject, listIn, parseUnlessTooDeep, printJson, textIn, type JsonObject } from '../kube/json.ts';

/** Returns the same object if there is nothing to edit. */
type SpecEdit = (spec: JsonObject) => JsonObject;

const EDITS = new Map<string, SpecEdit>([
  ['services', serviceSpec],
  ['persistentvolumeclaims', claimSpec],
]);

export function withReadDefaults(resource: string, body: Buffer): Buffer {
  const edit = EDITS.get(resource);
  if (edit === undefined) return body;
  const object = parseUnlessTooDeep(body);
  const spec = getIn(object, 'spec');
  if (!isObject(object) || !isObject(spec)) return body;
  const edited = edit(spec);
  return edited === spec ? body : Buffer.from(printJson({ ...object, spec: edited }));
}

function serviceSpec(spec: JsonObject): JsonObject {
  if (spec['type'] === 'ExternalName') {
    const { internalTrafficPolicy, ...rest } = spec;
    return internalTrafficPolicy === undefined ? spec : rest;
  }
  // A Service that was stored before dual-stack networking has `clusterIP` alone.
  const clusterIP = textIn(spec, 'clusterIP');
  const stored = listIn(spec, 'clusterIPs');
  const clusterIPs = stored.length > 0 || !clusterIP ? stored : [clusterIP];
  const plural = clusterIPs === stored ? spec : { ...spec, clusterIPs };
  // A headless Service's IP families come from the API server's flags, which the forwarder cannot see.
  if (listIn(spec, 'ipFamilies').length > 0 || clusterIP === 'None' || clusterIPs.length === 0) return plural;
  const ipFamilies = clusterIPs.map((ip) => (typeof ip === 'string' && ip.includes(':') ? 'IPv6' : 'IPv4'));
  return { ...plural, ipFamilies, ipFamilyPolicy: ipFamilies.length === 1 ? 'SingleStack' : 'RequireDualStack' };
}

/** Each of the two fields is filled from the other, except that `dataSource` cannot name another namespace. */
function claimSpec(spec: JsonObject): JsonObject {
  const { dataSource, dataSourceRef } = spec;
  if (isObject(dataSource) && dataSourceRef === undefined) return { ...spec, dataSourceRef: dataSource };
  if (!isObject(dataSourceRef) || dataSource !== undefined) return spec;
  const { namespace, ...local } = dataSourceRef;
  return namespace ? spec : { ...spec, dataSource: local };
}

import { StatusError } from '../common/errors.ts';
import { getIn, isObject, type Json } from './json.ts';
import { MAX_SELECTOR_LENGTH } from './labels.ts';
import { resourceId, splitObjectKey, type Resource } from './resource.ts';

interface Term {
  field: string;
  value: string;
  negated: boolean;
}

/** Reads a field of an object as the text that a selector compares. */
type FieldReader = (object: Json) => string;

/** Terms on the name and namespace can be matched on an object's key. Only the other terms need its body to be read. */
export interface FieldSelector {
  onKey: Term[];
  onBody: (Term & { read: FieldReader })[];
}

const NAME = 'metadata.name';
const NAMESPACE = 'metadata.namespace';

function at(path: string, absent: string = ''): FieldReader {
  const steps = path.split('.');
  return (object) => {
    const value = getIn(object, ...steps);
    return value === undefined || value === null || isObject(value) || Array.isArray(value) ? absent : String(value);
  };
}

function plain(...paths: string[]): Record<string, FieldReader> {
  return Object.fromEntries(paths.map((path) => [path, at(path)]));
}

function referenceIn(parent: string): Record<string, FieldReader> {
  const names = ['kind', 'namespace', 'name', 'uid', 'apiVersion', 'resourceVersion', 'fieldPath'];
  return plain(...names.map((name) => `${parent}.${name}`));
}

/**
 * The built-in resources that support more fields than the name and the namespace. The cluster-scoped ones among them
 * reject `metadata.namespace`.
 */
const BUILT_IN: Record<string, Record<string, FieldReader>> = {
  pods: {
    ...plain('spec.nodeName', 'spec.restartPolicy', 'spec.schedulerName', 'spec.serviceAccountName'),
    ...plain('status.phase', 'status.podIP', 'status.nominatedNodeName'),
    'spec.host': at('spec.nodeName'),
    'spec.hostNetwork': at('spec.hostNetwork', 'false'),
    // The API server accepts this field, but always compares it as empty.
    'status.podIPs': () => '',
  },
  events: {
    ...referenceIn('involvedObject'),
    ...plain('reason', 'reportingComponent', 'type'),
    source: (event) => at('source.component')(event) || at('reportingComponent')(event),
  },
  'events.k8s.io/events': { ...referenceIn('regarding'), ...plain('reason', 'reportingController', 'type') },
  namespaces: plain('status.phase'),
  nodes: { 'spec.unschedulable': at('spec.unschedulable', 'false') },
  replicationcontrollers: { 'status.replicas': at('status.replicas', '0') },
  secrets: plain('type'),
  services: plain('spec.clusterIP', 'spec.type'),
  'batch/jobs': { 'status.successful': at('status.succeeded', '0') },
  'certificates.k8s.io/certificatesigningrequests': plain('spec.signerName'),
  'certificates.k8s.io/clustertrustbundles': plain('spec.signerName'),
  'resource.k8s.io/resourceslices': plain('spec.nodeName', 'spec.driver'),
};

/**
 * Accepts the fields that the API server accepts for the resource, and rejects the others with the same message.
 * `selectableFields` are the JSON paths that a CRD declares, and are undefined for a built-in resource.
 */
export function parseFieldSelector(
  text: string,
  resource: Pick<Resource, 'group' | 'name' | 'namespaced'>,
  selectableFields: readonly string[] | undefined,
): FieldSelector {
  const id = resourceId(resource);
  const builtIn = Object.hasOwn(BUILT_IN, id) ? BUILT_IN[id] : undefined;
  const readers = selectableFields ? plain(...selectableFields.map((path) => path.replace(/^\./, ''))) : builtIn;
  const selector: FieldSelector = { onKey: [], onBody: [] };
  for (const term of parseTerms(text)) {
    const read = readers && Object.hasOwn(readers, term.field) ? readers[term.field] : undefined;
    const inKey = term.field === NAME || (term.field === NAMESPACE && (resource.namespaced || !readers));
    if (inKey) selector.onKey.push(term);
    else if (read) selector.onBody.push({ ...term, read });
    else if (readers) throw new StatusError(`field label not supported: ${term.field}`);
    else
      throw new StatusError(
        `${JSON.stringify(term.field)} is not a known field selector: only "${NAME}", "${NAMESPACE}"`,
      );
  }
  return selector;
}

function parseTerms(text: string): Term[] {
  if (text.length > MAX_SELECTOR_LENGTH) {
    throw new StatusError(`the field selector is longer than ${MAX_SELECTOR_LENGTH} characters`);
  }
  const parts = text.match(/(?:\\.?|[^\\,])+/gs) ?? [];
  const terms = parts.toSorted().map((part) => {
    const operator = /!=|==|=/.exec(part);
    if (operator === null) throw new StatusError(`invalid selector: '${text}'; can't understand '${part}'`);
    const value = unescapeValue(part.slice(operator.index + operator[0].length));
    return { field: part.slice(0, operator.index), value, negated: operator[0] === '!=' };
  });
  return terms.filter(({ field, value }) => field !== '' || value !== '');
}

function unescapeValue(value: string): string {
  return value.replace(/\\.?|=/gsu, (found) => {
    if (found === '=') throw new StatusError('invalid field selector: unescaped character in value: 61');
    if (!/^\\[\\,=]$/.test(found)) throw new StatusError(`invalid field selector: invalid escape sequence: ${found}`);
    return found.slice(1);
  });
}

export function matchesKey({ onKey }: FieldSelector, key: string): boolean {
  if (onKey.length === 0) return true;
  const { namespace = '', name } = splitObjectKey(key);
  return onKey.every(({ field, value, negated }) => ((field === NAME ? name : namespace) === value) !== negated);
}

export function matchesBody({ onBody }: FieldSelector, object: Json): boolean {
  return onBody.every(({ read, value, negated }) => (read(object) === value) !== negated);
}

/** Returns the name and the namespace that every match must have, if the selector requires them. */
export function requiredKey({ onKey }: FieldSelector): { name?: string; namespace?: string } {
  const required = (wanted: string): string | undefined =>
    onKey.find(({ field, negated }) => field === wanted && !negated)?.value;
  return { name: required(NAME), namespace: required(NAMESPACE) };
}

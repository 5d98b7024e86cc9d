import type { Json } from '../../../kube/json.ts';
import {
  AGE,
  column,
  firstThree,
  formatLabels,
  formatSelector,
  listAt,
  NAME,
  NONE,
  numberAt,
  text,
  textAt,
  textsAt,
  UNSET,
  wide,
  type Printers,
} from './cells.ts';

function balancerAddresses(object: Json): string[] {
  const addresses = listAt(object, 'status.loadBalancer.ingress').map(
    (entry) => textAt(entry, 'ip') || textAt(entry, 'hostname'),
  );
  return [...new Set(addresses)].filter((address) => address !== '').sort();
}

function externalAddresses(service: Json): string {
  const type = textAt(service, 'spec.type');
  const own = textsAt(service, 'spec.externalIPs');
  if (type === 'ExternalName') return textAt(service, 'spec.externalName');
  if (type === 'LoadBalancer') return [...balancerAddresses(service), ...own].join(',') || '<pending>';
  return own.join(',') || NONE;
}

function servicePorts(service: Json): string {
  const ports = listAt(service, 'spec.ports').map((port) => {
    const nodePort = numberAt(port, 'nodePort');
    return `${textAt(port, 'port')}${nodePort > 0 ? `:${nodePort}` : ''}/${textAt(port, 'protocol')}`;
  });
  return ports.join(',') || NONE;
}

function endpointAddresses(endpoints: Json): string {
  const subsets = listAt(endpoints, 'subsets');
  const addresses = subsets.flatMap((subset) => {
    const ips = textsAt(subset, 'addresses', 'ip');
    const ports = textsAt(subset, 'ports', 'port');
    if (ports.length === 0) return ips;
    return ports.flatMap((port) => ips.map((ip) => `${ip.includes(':') ? `[${ip}]` : ip}:${port}`));
  });
  return subsets.length === 0 ? NONE : firstThree(addresses);
}

function slicePorts(slice: Json): string {
  return firstThree(listAt(slice, 'ports').map((port) => textAt(port, 'port') || textAt(port, 'name'))) || UNSET;
}

function sliceAddresses(slice: Json): string {
  return firstThree(listAt(slice, 'endpoints').flatMap((endpoint) => textsAt(endpoint, 'addresses'))) || UNSET;
}

/** As on the API server, once three hosts are shown, even a rule without a host counts towards "+ N more". */
function ingressHosts(ingress: Json): string {
  const rules = textsAt(ingress, 'spec.rules', 'host');
  const shown = rules.filter((host) => host !== '').slice(0, 3);
  const more = rules.slice(0, -1).filter((host) => host !== '').length >= 3;
  return (shown.join(',') || '*') + (more ? ` + ${rules.length - 3} more...` : '');
}

function classParameters(ingressClass: Json): string {
  const part = (name: string): string => textAt(ingressClass, `spec.parameters.${name}`);
  return part('kind') === '' ? NONE : `${part('kind')}${part('apiGroup') && `.${part('apiGroup')}`}/${part('name')}`;
}

export const NETWORK_PRINTERS: Printers = {
  services: [
    NAME,
    column('Type', text('spec.type')),
    column('Cluster-IP', text('spec.clusterIP', NONE)),
    column('External-IP', externalAddresses),
    column('Port(s)', servicePorts),
    AGE,
    wide('Selector', (service) => formatLabels(service, 'spec.selector')),
  ],
  endpoints: [NAME, column('Endpoints', endpointAddresses), AGE],
  'discovery.k8s.io/endpointslices': [
    NAME,
    column('AddressType', text('addressType')),
    column('Ports', slicePorts),
    column('Endpoints', sliceAddresses),
    AGE,
  ],
  'networking.k8s.io/ingresses': [
    NAME,
    column('Class', text('spec.ingressClassName', NONE)),
    column('Hosts', ingressHosts),
    column('Address', (ingress) => balancerAddresses(ingress).join(',')),
    column('Ports', (ingress) => (listAt(ingress, 'spec.tls').length > 0 ? '80, 443' : '80')),
    AGE,
  ],
  'networking.k8s.io/ingressclasses': [
    NAME,
    column('Controller', text('spec.controller')),
    column('Parameters', classParameters),
    AGE,
  ],
  'networking.k8s.io/networkpolicies': [
    NAME,
    column('Pod-Selector', (policy) => formatSelector(policy, 'spec.podSelector')),
    AGE,
  ],
};

// The one list of who may import whom. A folder may import its own files, and the folders in its row.
// A folder that has no row fails the test, and so does a row that allows a circle.
const BASE = ['common', 'kube'];
const PURE = [...BASE, 'wire', 'patch', 'manifests', 'health', 'contract'];
const STORED = [...PURE, 'store', 'history', 'clusters', 'bundles', 'inventory', 'work', 'audit'];

export const ALLOWED: Record<string, string[]> = {
  common: [],
  kube: ['common'],

  wire: BASE,
  patch: BASE,
  manifests: BASE,
  health: BASE,
  contract: [...BASE, 'wire', 'patch', 'manifests', 'health'],

  // These two run with nothing but a cluster's client, and so never see the table.
  apply: [...BASE, 'patch'],
  forwarder: [...BASE, 'wire'],

  store: [...BASE, 'wire'],
  history: [...PURE, 'store'],
  audit: [...PURE, 'store', 'history', 'clusters'],
  clusters: [...PURE, 'store'],
  relay: [...PURE, 'store', 'clusters', 'history'],
  bundles: [...PURE, 'store', 'clusters'],
  inventory: [...PURE, 'store', 'clusters', 'bundles', 'apply'],
  work: [...PURE, 'store', 'history', 'clusters', 'bundles', 'inventory'],
  auth: [...PURE, 'store', 'clusters', 'bundles'],

  notices: STORED,
  stamps: STORED,
  changes: STORED,
  reconcile: [...STORED, 'notices', 'apply', 'changes'],
  notify: [...STORED, 'notices', 'apply', 'changes', 'reconcile'],
  rollouts: [...STORED, 'changes', 'reconcile'],

  service: [...STORED, 'notices', 'notify', 'auth', 'relay', 'stamps', 'changes', 'reconcile', 'rollouts'],

  api: [...STORED, 'auth', 'changes', 'service'],
  workers: [...STORED, 'notices', 'notify', 'stamps', 'reconcile', 'rollouts', 'service'],
  aws: [...PURE, 'store', 'clusters'],

  // The programs. Only these put the parts together, and only these import the AWS adapters.
  functions: [...STORED, 'relay', 'api', 'workers', 'aws'],
  local: [...STORED, 'auth', 'relay', 'stamps', 'service', 'api', 'forwarder', 'aws', 'functions'],
  cli: [...PURE, 'audit', 'clusters', 'auth', 'forwarder', 'aws', 'local'],
  web: [...BASE, 'manifests', 'health', 'contract'],
};

/** The imports from outside `lib/`: the page's build when running from source, and the command's version. */
export const EXCEPTIONS = [
  'lib/api/page-files.ts imports scripts/build-page.ts',
  'lib/cli/program.ts imports package.json',
];

/** Packages that only one folder may import. */
export const CONFINED: Record<string, string> = { '@aws-sdk/': 'aws', '@smithy/': 'aws', '@middy/': 'functions' };

/** The folders of `test/` that try the product as a whole, or help other tests. Every other one mirrors `lib/`. */
export const WHOLE_PRODUCT = [
  'clients',
  'compatibility',
  'docs',
  'e2e',
  'format',
  'fuzz',
  'layout',
  'soak',
  'support',
  'versions',
];

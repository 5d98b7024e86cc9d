import { join } from 'node:path';

/** An environment in which commands use the files in `dir`, and never the user's own Tidemark or clusters. */
export function isolatedEnv(dir: string): NodeJS.ProcessEnv & { KUBECONFIG: string } {
  return {
    ...process.env,
    TIDEMARK_ENDPOINT: '',
    TIDEMARK_TOKEN: '',
    TIDEMARK_CA_FILE: '',
    TIDEMARK_CONFIG: join(dir, 'config.json'),
    KUBECONFIG: join(dir, 'kubeconfig'),
    KUBECACHEDIR: join(dir, 'kubectl-cache'),
  };
}

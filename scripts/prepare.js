// This is plain JavaScript, because it runs on the user's own Node, which may be too old for TypeScript.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// For `npm install --global` from git, npm runs this script without devDependencies. It then installs them with `npm
// ci`, which runs this script again.
const command = existsSync('node_modules/esbuild')
  ? 'npm run --silent build'
  : 'npm ci --include=dev --no-audit --no-fund';
const env = { ...process.env, npm_config_global: 'false', npm_config_location: 'project' };
process.exitCode = spawnSync(command, { shell: true, stdio: 'inherit', env }).status ?? 1;

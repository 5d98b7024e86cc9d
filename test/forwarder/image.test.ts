import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';

const dockerfile = readFileSync(new URL('../../infra/Dockerfile', import.meta.url), 'utf8');

test('the image does not build on a Node below 24.19, which matches no IPv6 address against a certificate', () => {
  // The check runs in the first stage and reads only the minor version, so both stages must have this image.
  expect(dockerfile.match(/\bnode:\S+/g)).toEqual(['node:24-slim', 'node:24-slim']);
  const check = /^RUN node -e "(.*)"$/m.exec(dockerfile)![1]!;
  const exitCodeOn = (node: string) => runInNewContext(check, { process: { versions: { node }, exit: Number } });
  expect(['24.2.0', '24.17.0', '24.18.1', '24.19.0', '24.100.0'].map(exitCodeOn)).toEqual([1, 1, 1, 0, 0]);
});

import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { testBucket } from '../store/bucket.ts';

const scratch = mkdtempSync(join(tmpdir(), 'tidemark-test-'));
const root = join(scratch, 'bucket');
afterAll(() => rmSync(scratch, { recursive: true }));

testBucket(() => new FolderBucket(root));

test('only its owner can read what it holds', async () => {
  await new FolderBucket(root).put('packs/private/a', Buffer.from('x'));
  const modes = ['', 'packs/private', 'packs/private/a'].map((path) => statSync(join(root, path)).mode & 0o777);
  expect(modes).toEqual([0o700, 0o700, 0o600]);
});

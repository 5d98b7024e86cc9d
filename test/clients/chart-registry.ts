import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { openDataFolder } from '../../lib/local/data-folder.ts';

export interface ChartRegistry {
  host: string;
  caFile: string;
  stop: () => void;
}

const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const digestOf = (bytes: Buffer) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

/** Serves the chart in `folder` on loopback, as `oci://HOST/NAME` and as `https://HOST/NAME.tgz`. */
export async function serveChart(folder: string, version: string, scratch: string): Promise<ChartRegistry> {
  const name = basename(folder);
  const archive = execFileSync('tar', ['-czf', '-', '-C', dirname(folder), name]);
  const config = Buffer.from(JSON.stringify({ apiVersion: 'v2', name, version }));
  const described = (type: string, bytes: Buffer) => ({
    mediaType: `application/vnd.cncf.helm.${type}`,
    digest: digestOf(bytes),
    size: bytes.length,
  });
  const layers = [described('chart.content.v1.tar+gzip', archive)];
  const manifest = Buffer.from(
    JSON.stringify({ schemaVersion: 2, mediaType: MANIFEST, config: described('config.v1+json', config), layers }),
  );
  const files: Record<string, Buffer> = {
    [`/${name}.tgz`]: archive,
    [`/v2/${name}/manifests/${version}`]: manifest,
    [`/v2/${name}/manifests/${digestOf(manifest)}`]: manifest,
    [`/v2/${name}/blobs/${digestOf(config)}`]: config,
    [`/v2/${name}/blobs/${digestOf(archive)}`]: archive,
  };

  const { tls } = (await openDataFolder(join(scratch, 'registry'))).identity;
  const caFile = join(scratch, 'registry.pem');
  writeFileSync(caFile, tls.cert);
  const server = createServer(tls, ({ url = '' }, response) => {
    const body = files[url];
    if (body === undefined) return void response.writeHead(404).end();
    const type = body === manifest ? MANIFEST : 'application/octet-stream';
    const headers = { 'content-type': type, 'content-length': body.length, 'docker-content-digest': digestOf(body) };
    response.writeHead(200, headers).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, caFile, stop: () => void server.close() };
}

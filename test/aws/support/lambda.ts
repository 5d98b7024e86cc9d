import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { DeleteMessageBatchCommand, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { startChild, type Child } from '../../../lib/local/sandbox/child.ts';
import { freePort } from '../../../lib/local/sandbox/ports.ts';
import { fromRunner, type Cloud } from './cloud.ts';
import { PACKAGE, type FunctionName, type Json } from './template.ts';

export type Lambda = Awaited<ReturnType<typeof startLambda>>;

/** The packaged zip in a process of its own, fed from its queue as the template says. Its access key is its name. */
export async function startLambda(cloud: Cloud, dir: string, name: FunctionName) {
  const { template, sqs } = cloud;
  const { Handler, Timeout, Environment, FunctionName } = template.lambda(name);
  const folder = join(dir, name);
  const unzip = ['-m', 'zipfile', '-e', join(PACKAGE, `${name}.zip`), folder];
  await promisify(execFile)(fromRunner('TIDEMARK_TEST_PYTHON'), unzip);
  const env = {
    ...template.resolve(Environment.Variables),
    AWS_LAMBDA_FUNCTION_NAME: FunctionName,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: name,
    AWS_SECRET_ACCESS_KEY: 'dummy',
    AWS_ENDPOINT_URL: cloud.endpoint,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  // An environment that is replaced lives on, so that what it is doing ends as it would in Lambda.
  const environments: { child: Child; logFile: string }[] = [];
  let url: string;
  async function coldStart() {
    const [logFile, port] = [join(dir, `${name}-${environments.length}.log`), await freePort()];
    const args = [join(import.meta.dirname, 'runtime.mjs'), folder, Handler, String(Timeout), String(port)];
    const child = startChild(process.execPath, args, logFile, env);
    environments.push({ child, logFile });
    await child.waitUntil(() => fetch(`http://127.0.0.1:${port}`).then(Boolean, () => false));
    url = `http://127.0.0.1:${port}`;
  }
  await coldStart();
  const invoke = (event: object) => fetch(url, { method: 'POST', body: JSON.stringify(event) });

  const stopped = new AbortController();
  async function poll(mapping: Json) {
    const QueueUrl = template.values[mapping.queue];
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({
        QueueUrl,
        MaxNumberOfMessages: mapping.BatchSize,
        WaitTimeSeconds: 1,
        MessageSystemAttributeNames: ['All'],
      }),
    );
    if (Messages.length === 0) return;
    const Records = Messages.map((one) => ({ messageId: one.MessageId, body: one.Body, attributes: one.Attributes }));
    const { batchItemFailures }: Json = await (await invoke({ Records })).json();
    const done = Messages.filter(({ MessageId }) => !batchItemFailures.some((one) => one.itemIdentifier === MessageId));
    const Entries = done.map(({ MessageId, ReceiptHandle }) => ({ Id: MessageId, ReceiptHandle }));
    if (Entries.length > 0) await sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
  }
  const polling = Promise.all(
    template.mappings(name).map(async (mapping) => {
      while (!stopped.signal.aborted) await poll(mapping);
    }),
  );

  return {
    invoke,
    coldStart,
    /** Throws on a line that is not JSON. */
    log: (): Json[] =>
      environments
        .flatMap(({ logFile }) => readFileSync(logFile, 'utf8').split('\n').slice(0, -1))
        .map((line) => JSON.parse(line)),
    async stop() {
      stopped.abort();
      await polling.finally(() => Promise.all(environments.map(({ child }) => child.stop('SIGKILL'))));
    },
  };
}

/** A function URL in streaming mode: the status and headers are the JSON before the stream's first eight NULs. */
export async function startFunctionUrl(tls: { key: string; cert: string }, api: () => Lambda) {
  async function serve(request: IncomingMessage, response: ServerResponse) {
    const [rawPath, ...query] = request.url!.split('?');
    const body = await buffer(request);
    const reply = await api().invoke({
      version: '2.0',
      rawPath,
      rawQueryString: query.join('?'),
      headers: request.headers,
      requestContext: { http: { method: request.method, path: rawPath } },
      ...(body.length > 0 && { body: body.toString('base64') }),
      isBase64Encoded: body.length > 0,
    });
    let head = Buffer.alloc(0);
    for await (const chunk of reply.body!) {
      if (response.headersSent) {
        response.write(chunk);
        continue;
      }
      head = Buffer.concat([head, chunk]);
      const end = head.indexOf(Buffer.alloc(8));
      if (end < 0) continue;
      const { statusCode, headers } = JSON.parse(head.subarray(0, end).toString());
      response.writeHead(statusCode, headers).write(head.subarray(end + 8));
    }
    if (!response.headersSent) throw new Error('the stream had no prelude');
    response.end();
  }
  const server = createServer({ ...tls, keepAliveTimeout: 0 }, (request, response) => {
    serve(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    stop: () => server.close().closeAllConnections(),
  };
}

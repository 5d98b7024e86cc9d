import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { closeServer, listenOnLoopback } from '../../lib/common/listen.ts';

const NOTES = '/projects/123456/merge_requests/7/notes';
const SERVICES = {
  'GitHub Actions': {
    comments: '/repos/acme/shop/issues/7/comments',
    update: 'PATCH /repos/acme/shop/issues/comments/',
    bot: { user: { login: 'github-actions[bot]' } },
  },
  GitLab: { comments: NOTES, update: `PUT ${NOTES}/`, bot: { author: { id: 1 } } },
};

/** A mock of the comments of one pull request. It starts with a page of someone else's, which look like Tidemark's. */
export async function startForge(service: keyof typeof SERVICES) {
  const { comments, update, bot } = SERVICES[service];
  const copied = { body: '<!-- tidemark-diff: shop -->', user: { login: 'other' }, author: { id: 2 } };
  const others = Array.from({ length: 100 }, (_, id) => ({ id, ...copied }));
  const own: { id: number; body: string }[] = [];

  function answer(route: string, query: URLSearchParams, body: string) {
    const [page, size] = [Number(query.get('page') ?? 1), Number(query.get('per_page') ?? 20)];
    if (route === 'GET /user' && service === 'GitLab') return { id: 1 };
    if (route === `GET ${comments}`) return [...others, ...own].slice((page - 1) * size, page * size);
    if (route === `POST ${comments}`) own.push({ id: others.length + own.length, body, ...bot });
    const comment = route === `POST ${comments}` ? own.at(-1) : own.find(({ id }) => route === update + id);
    return comment && Object.assign(comment, { body });
  }

  const server = createServer((request, response) => {
    if (request.headers.authorization !== 'Bearer comment-token') return void response.writeHead(401).end();
    const { pathname, searchParams } = new URL(request.url!, url);
    void (request.method === 'GET' ? Promise.resolve({}) : json(request)).then((sent) => {
      const reply = answer(`${request.method} ${pathname}`, searchParams, (sent as { body: string }).body);
      response.writeHead(reply ? 200 : 404).end(JSON.stringify(reply));
    });
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server, { number: 0, isRequired: true })}`;
  return { url, posted: () => own.map(({ body }) => body), stop: () => closeServer(server) };
}

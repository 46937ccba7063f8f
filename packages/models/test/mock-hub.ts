// A server on this machine that answers as the Hub does, for one model.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

export const NAME = 'owner/model';

const hashOf = (kind, ...parts) => parts.reduce((hash, part) => hash.update(part), createHash(kind)).digest('hex');

async function listen(answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

/** Weights lie on a second server, as the Hub's lie on another host. `send` may be replaced, to spoil a transfer. */
export async function startHub() {
  const commits = new Map();
  const hub = {
    refs: {},
    token: undefined,
    requests: [],
    publish(files, ref = 'main') {
      const commit = hashOf('sha1', String(commits.size));
      commits.set(commit, Object.fromEntries(Object.entries(files).map(([path, bytes]) => [path, Buffer.from(bytes)])));
      return (hub.refs[ref] = commit);
    },
    send(response, bytes, start) {
      response.writeHead(start ? 206 : 200, { 'content-length': bytes.length - start }).end(bytes.subarray(start));
    },
    stop: () =>
      Promise.all([site, storage].map(({ server }) => new Promise((done) => server.close(done).closeAllConnections()))),
  };

  const storage = await listen(({ url, headers }, response) => {
    hub.requests.push({ isStorage: true, url, headers });
    const [, commit, path] = url.split('/');
    hub.send(response, commits.get(commit)[path], Number(headers.range?.match(/\d+/) ?? 0));
  });

  const site = await listen(({ url, headers, method }, response) => {
    hub.requests.push({ url, headers, method });
    const refuse = (status, code) => response.writeHead(status, { 'x-error-code': code }).end();
    const [, listed, resolved, path] =
      url.match(`^/(?:api/models/${NAME}/revision/(.+)|${NAME}/resolve/(\\w+)/(.+))$`) ?? [];
    if (!listed && !resolved) return refuse(401, 'RepoNotFound');
    if (hub.token && headers.authorization !== `Bearer ${hub.token}`) return refuse(401, 'GatedRepo');
    const commit = resolved ?? hub.refs[decodeURIComponent(listed)] ?? listed;
    const files = commits.get(commit);
    if (!files) return refuse(404, 'RevisionNotFound');
    if (listed)
      return response.end(
        JSON.stringify({ sha: commit, siblings: Object.keys(files).map((rfilename) => ({ rfilename })) }),
      );
    const bytes = files[path];
    if (!bytes) return refuse(404, 'EntryNotFound');
    response.setHeader('x-repo-commit', commit);
    if (path.endsWith('.safetensors')) {
      const linked = { 'x-linked-etag': `"${hashOf('sha256', bytes)}"`, 'x-linked-size': bytes.length };
      return response.writeHead(302, { ...linked, location: `${storage.url}/${commit}/${path}` }).end();
    }
    response
      .writeHead(200, { etag: `"${hashOf('sha1', `blob ${bytes.length}\0`, bytes)}"`, 'content-length': bytes.length })
      .end(bytes);
  });

  return Object.assign(hub, { url: site.url });
}

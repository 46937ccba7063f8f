import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { AutoModel } from 'fulgur/models';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { rejection } from '../../../test/support/toy.js';
import { openRepository } from '../src/hub/repository.js';
import { NAME, startHub } from './mock-hub.js';
import { expectOutputs, recordedAs, writeModel } from './support.js';

const WEIGHTS = 'model.safetensors';
const FILES = { 'config.json': '{"a":1}', [WEIGHTS]: 'weights'.repeat(99) };

describe('A model on the Hub', () => {
  const at = useTemporaryFolder();
  const cached = (...parts) => at('hub', 'models--owner--model', ...parts);
  const fetched = async (file, options) =>
    readFileSync(await (await openRepository(NAME, options)).require(file), 'utf8');
  const downloads = () => hub.requests.filter(({ isStorage }) => isStorage);
  let hub, commit, environment;

  beforeEach(async () => {
    hub = await startHub();
    commit = hub.publish(FILES);
    environment = process.env;
    const others = Object.entries(environment).filter(([name]) => !/^(HF_|HUGGING|TRANSFORMERS_)|proxy/i.test(name));
    process.env = { ...Object.fromEntries(others), HF_HOME: at(), HF_ENDPOINT: hub.url };
  });

  afterEach(() => {
    process.env = environment;
    return hub.stop();
  });

  it('loads by name, and again with the server gone or with HF_HUB_OFFLINE', async () => {
    const recorded = recordedAs('bert');
    await writeModel(at('given'), recorded);
    commit = hub.publish(Object.fromEntries(Object.keys(FILES).map((file) => [file, readFileSync(at('given', file))])));
    for (const before of [() => {}, () => hub.stop(), () => (process.env.HF_HUB_OFFLINE = '1')]) {
      await before();
      const model = await AutoModel.fromPretrained(NAME);
      expect(model.loadingInfo).to.include({ name: NAME, commit });
      expectOutputs(model, recorded);
      model.dispose();
    }
    expect((await rejection(AutoModel.fromPretrained('owner/other'))).code).to.equal('HUB_UNREACHABLE');
  });

  it('loads offline as it was, after the download of a newer commit has failed', async () => {
    await writeModel(at('given'), recordedAs('bert'));
    const files = Object.fromEntries(Object.keys(FILES).map((file) => [file, readFileSync(at('given', file))]));
    const load = async (options) => {
      const model = await AutoModel.fromPretrained(NAME, options);
      model.dispose();
      return model.loadingInfo.commit;
    };
    commit = hub.publish(files);
    await load();
    hub.publish({ ...files, [WEIGHTS]: 'other' });
    hub.send = (response) => response.end('wrong');
    expect((await rejection(load())).code).to.equal('DOWNLOAD_FAILED');
    expect(await load({ localFilesOnly: true })).to.equal(commit);
  });

  it('is kept as Python keeps it, and is downloaded once however many ask', async () => {
    await Promise.all([1, 2, 3].map(() => fetched(WEIGHTS)));
    const hash = createHash('sha256').update(FILES[WEIGHTS]).digest('hex');
    expect(readFileSync(cached('refs', 'main'), 'utf8')).to.equal(commit);
    expect(readlinkSync(cached('snapshots', commit, WEIGHTS))).to.equal(`../../blobs/${hash}`);
    hub.publish({ ...FILES, 'config.json': '{"a":2}' });
    expect([await fetched('config.json'), await fetched(WEIGHTS)]).to.deep.equal(['{"a":2}', FILES[WEIGHTS]]);
    expect(downloads()).to.have.length(1);
  });

  it('takes every file from one commit, which a revision may name', async () => {
    const repository = await openRepository(NAME);
    hub.publish({ 'config.json': '{"a":2}' });
    hub.publish({ 'config.json': '{"a":3}' }, 'refs/pr/1');
    expect(await repository.json('config.json')).to.deep.equal({ a: 1 });
    expect(await fetched('config.json', { revision: commit })).to.equal('{"a":1}');
    expect(await fetched('config.json', { revision: 'refs/pr/1' })).to.equal('{"a":3}');
    expect((await rejection(fetched('config.json', { revision: 'v9' }))).code).to.equal('REVISION_NOT_FOUND');
    expect((await rejection(fetched('config.json', { revision: '../x' }))).code).to.equal('INVALID_OPTION');
    expect((await rejection(fetched(WEIGHTS))).code).to.equal('MODEL_FILE_MISSING');
    expect((await rejection(openRepository('owner/other'))).code).to.equal('MODEL_NOT_FOUND');
  });

  it('sends the token to the Hub and to no other host', async () => {
    hub.token = 'secret';
    expect((await rejection(fetched(WEIGHTS))).code).to.equal('MODEL_GATED');
    await fetched(WEIGHTS, { token: 'secret' });
    expect(downloads().map(({ headers }) => headers.authorization)).to.deep.equal([undefined]);
    writeFileSync(at('token'), 'secret\n');
    expect(await fetched('config.json')).to.equal(FILES['config.json']);
  });

  it('takes up a broken transfer where it stopped', async () => {
    const { send } = hub;
    hub.send = (response, bytes) => {
      hub.send = send;
      response.writeHead(200).end(bytes.subarray(0, 100));
    };
    expect(await fetched(WEIGHTS)).to.equal(FILES[WEIGHTS]);
    expect(downloads().map(({ headers }) => headers.range)).to.deep.equal([undefined, 'bytes=100-']);
  });

  for (const [fault, spoil] of Object.entries({
    short: (bytes) => bytes.subarray(1),
    long: (bytes) => Buffer.concat([bytes, bytes]),
    altered: (bytes) => Buffer.from(bytes).reverse(),
  })) {
    it(`keeps nothing of a file that comes ${fault}`, async () => {
      const { send } = hub;
      hub.send = (response, bytes) => send(response, spoil(bytes), 0);
      expect((await rejection(fetched(WEIGHTS))).code).to.equal('DOWNLOAD_FAILED');
      expect(['blobs', 'snapshots', 'refs'].filter((part) => existsSync(cached(part)))).to.deep.equal([]);
      expect(readdirSync(cached('.fulgur'))).to.deep.equal([]);
      hub.send = send;
      expect(await fetched(WEIGHTS)).to.equal(FILES[WEIGHTS]);
    });
  }

  it('tells offline a file that was never fetched from one that the model lacks', async () => {
    await fetched('config.json');
    const repository = await openRepository(NAME, { localFilesOnly: true });
    expect(await repository.find('vocab.txt')).to.equal(undefined);
    expect((await rejection(repository.find(WEIGHTS))).code).to.equal('HUB_UNREACHABLE');
  });
});

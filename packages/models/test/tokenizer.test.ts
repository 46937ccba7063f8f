import { expect } from 'chai';
import fc from 'fast-check';
import { tf } from 'fulgur';
import { AutoTokenizer } from 'fulgur/models';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { rejection } from '../../../test/support/toy.js';
import { forbidLeaks, readFixture, writeFiles } from './support.js';

const CASES = readFixture('tokenizers');
const arraysOf = (make) =>
  tf.tidy(() => Object.fromEntries(Object.entries(make()).map(([name, x]) => [name, x.arraySync()])));

function expectCall(tokenizer, { texts, options, batch, wordIds, pieces, decoded }) {
  const { padding, paddingSide, padToMultipleOf, ...encoding } = options;
  const label = JSON.stringify(options);
  expect(
    arraysOf(() => tokenizer.encodeBatch(texts, options)),
    label,
  ).to.deep.equal(batch);
  const rows = tokenizer.tokenizeBatch(texts, encoding);
  expect(
    rows.map((row) => row.wordIds),
    label,
  ).to.deep.equal(wordIds);
  const piecesOf = ({ sequenceIds, wordIds, offsets }, row) =>
    sequenceIds.map((of, at) => {
      const source = of === null ? null : [texts, options.textPairs][of][row];
      return (Array.isArray(source) ? source[wordIds[at]] : source)?.slice(...offsets[at]) ?? null;
    });
  expect(rows.map(piecesOf), label).to.deep.equal(pieces);
  expect(
    [false, true].map((skipSpecialTokens) => tokenizer.decodeBatch(batch.inputIds, { skipSpecialTokens })),
    label,
  ).to.deep.equal(decoded);
}

describe('AutoTokenizer', () => {
  const at = useTemporaryFolder();
  const open = (name, options) =>
    AutoTokenizer.fromPretrained(
      writeFiles(at(name), CASES.find(({ title }) => title.startsWith(name)).files),
      options,
    );
  forbidLeaks();

  for (const { title, calls, chat } of CASES) {
    it(`does what transformers does, also once it is saved: ${title}`, async () => {
      const first = await open(title);
      first.padToken ??= first.eosToken;
      await first.savePretrained(at('saved'));
      for (const tokenizer of [first, await AutoTokenizer.fromPretrained(at('saved'))]) {
        for (const call of calls) expectCall(tokenizer, call);
        if (chat) expect(tokenizer.applyChatTemplate(chat[0], { addGenerationPrompt: true })).to.equal(chat[1]);
      }
    });
  }

  it('gives any text back, if it works on bytes', async () => {
    const tokenizer = await open('gpt2');
    const property = fc.property(
      fc.string({ unit: 'binary' }),
      (text) => tokenizer.decode(tokenizer.encode(text)) === text,
    );
    fc.assert(property, { seed: 1 });
  });

  it('keeps the word ids of the words that are left when it truncates on the left, and pads labels', async () => {
    const tokenizer = await open('bert');
    const rows = tokenizer.tokenizeBatch([['a', '', 'b', 'quick'], []], { maxLength: 4, truncationSide: 'left' });
    expect(rows.map(({ wordIds }) => wordIds)).to.deep.equal([
      [null, 2, 3, null],
      [null, null],
    ]);
    const labelled = rows.map((row) => ({ ...row, labels: row.wordIds.map((word) => word ?? -1) }));
    expect(arraysOf(() => tokenizer.pad(labelled)).labels).to.deep.equal([
      [-1, 2, 3, -1],
      [-1, -1, -100, -100],
    ]);
  });

  it('refuses what it cannot do, says why, and goes on working', async () => {
    const [gpt2, bert] = [await open('gpt2'), await open('bert')];
    for (const [call, message] of [
      [() => gpt2.encodeBatch(['a', 'a b c']), /tokenizer\.padToken = tokenizer\.eosToken/],
      [() => gpt2.encode(['two', 'words']), /addPrefixSpace: true/],
      [() => gpt2.encodeBatch('one text'), /an array of texts/],
      [() => gpt2.encodeBatch(['a', null]), /an array of texts/],
      [() => gpt2.encode('a', { truncation: true }), /maxLength, which its model does not state/],
      [() => Object.assign(gpt2, { padToken: '[PAD]' }).encodeBatch(['a']), /padToken must be in the vocabulary/],
      [() => gpt2.decode([-100]), /each id must be/],
      [() => gpt2.applyChatTemplate([]), /chatTemplate/],
      [() => bert.encode('a b', { maxLength: 1 }), /more than the special tokens take/],
      [() => bert.encodeBatch(['a'], { textPairs: [] }), /the number of textPairs/],
      [() => bert.encode('a b a b', { textPair: 'a', maxLength: 5, truncation: 'only_second' }), /could not encode/],
    ]) {
      expect(call).to.throw(message).with.property('name', 'FulgurError');
    }
    expect(bert.decode(bert.encode('a b'))).to.equal('[CLS] a b [SEP]');
    expect((await open('gpt2', { addPrefixSpace: true })).tokenizeBatch([['the', 'dog']])[0].wordIds.at(-1)).to.equal(
      1,
    );
    expect((await rejection(AutoTokenizer.fromPretrained(at()))).code).to.equal('MODEL_FILE_MISSING');
    expect(
      (
        await rejection(
          AutoTokenizer.fromPretrained(writeFiles(at(), { 'tokenizer.json': { model: { vocab: {}, type: 'New' } } })),
        )
      ).code,
    ).to.equal('TOKENIZER_FAILED');
  });
});

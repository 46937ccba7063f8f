import { deepStrictEqual } from 'node:assert';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { loadSafetensors, saveSafetensors, tf } from 'fulgur';
import { useTemporaryFolder } from '../../../../test/support/temporary-folder.js';
import { comparable, expectFailure, fixture, leakFree } from './support.js';

describe('plain safetensors files', () => {
  const at = useTemporaryFolder();

  it(
    'reads the values that PyTorch does, in every type',
    leakFree(async () => {
      const expected = JSON.parse(readFileSync(fixture('torch.json'), 'utf8'));
      const tensors = await loadSafetensors(fixture('torch.safetensors'));
      expect(tensors).to.have.all.keys(Object.keys(expected));
      for (const [name, { dtype, shape, values }] of Object.entries(expected)) {
        deepStrictEqual(
          [name, comparable(tensors[name])],
          [name, ['tensor', dtype, shape, values.split(' ').filter(Boolean).map(Number)]],
        );
      }
    }),
  );

  it(
    'gives a tied weight under each of its names, as tensors that are freed separately',
    leakFree(async () => {
      const metadata = { 'head.weight': 'embed.weight', pt: 'embed.weight', format: 'pt', note: 'other text' };
      await saveSafetensors({ 'embed.weight': tf.tensor([1, 2]), pt: tf.scalar(3) }, at('a'), { metadata });
      const tensors = await loadSafetensors(at('a'));
      expect(tensors).to.have.all.keys('embed.weight', 'head.weight', 'pt');
      tensors['embed.weight'].dispose();
      expect([tensors['head.weight'].arraySync(), tensors.pt.arraySync()]).to.eql([[1, 2], 3]);
    }),
  );

  it('names a value or a type that does not fit', async () => {
    const refused = (name, message) =>
      expectFailure(loadSafetensors(fixture(name)), 'CHECKPOINT_UNSUPPORTED_VALUE', message);
    await refused('wide-integer.safetensors', /'ids' holds 2147483648, which does not fit in int32/);
    await refused('wide-float.safetensors', /'huge' holds 1e\+300, which does not fit in float32/);
    await refused('float8.safetensors', /'tiny' has the type F8_E4M3/);
  });

  it('refuses a tensor with more axes than an op takes', async () => {
    const entry = { dtype: 'U8', shape: Array(251).fill(1), data_offsets: [0, 1] };
    const bytes = Buffer.from(`12345678${JSON.stringify({ deep: entry })}1`);
    bytes.writeBigUInt64LE(BigInt(bytes.length - 9));
    writeFileSync(at('a'), bytes);
    await expectFailure(loadSafetensors(at('a')), 'CHECKPOINT_HEADER_TOO_LARGE', /'deep'.*limit of 250 axes/);
  });

  it('refuses entries that do not cover the data', async () => {
    const text = readFileSync(fixture('wide-integer.safetensors'), 'latin1');
    const cases = [
      ['[2]', '[3]', /has 16 bytes, and I64 \[3\] takes 24/],
      ['[0,16]', '[1,17]', /starts at 1/],
      ['shape', 'sh_pe', /malformed/],
    ];
    for (const [from, to, message] of cases) {
      writeFileSync(at('a'), text.replace(from, to), 'latin1');
      await expectFailure(loadSafetensors(at('a')), 'CHECKPOINT_CORRUPT', message);
    }
  });

  it(
    'writes tensors and metadata',
    leakFree(async () => {
      const tensors = { weight: tf.tensor([[1.5, NaN]]), steps: tf.scalar(3, 'int32'), mask: tf.tensor([true]) };
      await saveSafetensors(tensors, at('a'), { metadata: { format: 'pt' } });
      deepStrictEqual(comparable(await loadSafetensors(at('a'))), comparable(tensors));
      expect(readFileSync(at('a'), 'latin1')).to.include('{"__metadata__":{"format":"pt"}');
      await expectFailure(
        saveSafetensors({ words: tf.scalar('a') }, at('a')),
        'INVALID_OPTION',
        /'words' must be a float32/,
      );
      await expectFailure(saveSafetensors({ __metadata__: tensors.mask }, at('a')), 'INVALID_OPTION', /name must be/);
    }),
  );
});

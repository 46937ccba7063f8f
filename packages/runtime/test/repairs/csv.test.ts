import { writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { tf } from 'fulgur';
import { useTemporaryFolder } from '../../../../test/support/temporary-folder.js';

describe('tf.data.csv', () => {
  const at = useTemporaryFolder();
  const open = (content, config?) => (
    writeFileSync(at('a.csv'), content),
    tf.data.csv(`file://${at('a.csv')}`, config)
  );
  const read = (content, config?) => open(content, config).toArray();
  const failure = (content, config?) =>
    read(content, config).then(
      () => expect.fail('It was read'),
      (error) => error.message,
    );

  const SHEET = '\uFEFFid,note,ok\r\n1,"two\nlines, ""é""",TRUE\r\n2,5" disk,FALSE\r\n,,\r\n\r\n';
  for (const [name, bytes] of Object.entries({
    'UTF-8 with a byte-order mark': Buffer.from(SHEET),
    'UTF-16': Buffer.from(SHEET, 'utf16le'),
    'lines that end in CR': Buffer.from(SHEET.replaceAll('\r\n', '\r')),
    'mixed line ends': Buffer.from(SHEET.replace('\r\n', '\n')),
  })) {
    it(`reads a spreadsheet's export in ${name}, each time`, async () => {
      const dataset = open(bytes, { columnConfigs: { id: { required: true }, ok: { dtype: 'bool', isLabel: true } } });
      const rows = [
        { xs: { id: 1, note: 'two\nlines, "é"' }, ys: { ok: 1 } },
        { xs: { id: 2, note: '5" disk' }, ys: { ok: 0 } },
      ];
      expect(await dataset.columnNames()).to.eql(['id', 'note', 'ok']);
      expect([await dataset.toArray(), await dataset.toArray()]).to.eql([rows, rows]);
    });
  }

  it('keeps text as text, and takes blank cells for missing', async () => {
    const columnConfigs = { zip: { dtype: 'string' }, n: { dtype: 'int32', default: -1 } };
    expect(
      await read('zip;n;x\n007;2.5;a\n;;\n\n1e3; ;b', { delimiter: ';', columnConfigs, configuredColumnsOnly: true }),
    ).to.eql([
      { zip: '007', n: 2 },
      { zip: undefined, n: -1 },
      { zip: '1e3', n: -1 },
    ]);
  });

  it('names columns that have no heading', async () => {
    expect(await open('a,,\n1,,').columnNames()).to.eql(['a', 'Unnamed: 1', 'Unnamed: 2']);
  });

  it('reads columns that spaces align, with no header', async () => {
    const config = { delimWhitespace: true, hasHeader: false, columnNames: ['a', 'b'] };
    expect(await read('  1   "x y"\n 22  "" \n', config)).to.eql([
      { a: 1, b: 'x y' },
      { a: 22, b: undefined },
    ]);
  });

  it('batches rows in order across the chunks of a long file', async () => {
    const rows = Array.from({ length: 3000 }, (_, index) => `${index},"${'é\n'.repeat(150)}"`);
    const config = { columnConfigs: { n: {} }, configuredColumnsOnly: true };
    const batches = await open(`n,text\n${rows.join('\n')}`, config)
      .batch(1000)
      .toArray();
    expect(batches.flatMap(({ n }) => n.arraySync())).to.eql([...rows.keys()]);
    tf.dispose(batches);
  });

  it('warns of text that is not UTF-8', async () => {
    const warning = new Promise((resolve) => process.once('warning', resolve));
    await read(Buffer.from('a\ncafé', 'latin1'));
    expect(await warning).to.include({ code: 'TEXT_NOT_UNICODE' });
  });

  it('says what is wrong, and where', async () => {
    expect(await failure('a,b\n1,2\n3')).to.match(/a.csv.*row 3 has 1 fields, and there are 2 columns/);
    expect(await failure('a,b\n1,"2\n3,4')).to.include('Quote Not Closed');
    expect(await failure('a,b\n1,', { columnConfigs: { b: { isLabel: true } } })).to.include("'b' is empty in row 2");
    expect(await failure('')).to.include('it is empty');
  });
});

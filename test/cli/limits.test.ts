import { expect } from 'chai';
import { refusal, succeeds, useProject } from './support.js';

const lines = (count, line) => Array.from({ length: count }, (_, index) => `  ${line(index)}\n`).join('');
const doubling = (first, next) => `model:\n  a0: &a0 ${first}\n${lines(25, (i) => `a${i + 1}: &a${i + 1} ${next(i)}`)}`;

describe("the command line: a config's limits", () => {
  const { layered, printed } = useProject();

  for (const [name, yaml, limit] of [
    ['aliases of an empty list', () => doubling('[]', (i) => `[*a${i}, *a${i}]`), '500,000 values'],
    ['merge keys', () => doubling('{}', (i) => `{ <<: [*a${i}, *a${i}], a: *a${i}, b: *a${i} }`), '500,000 values'],
    ['references', () => doubling('[]', (i) => `["\${..a${i}}", "\${..a${i}}"]`), '500,000 values'],
    ['text that doubles', () => doubling('x'.repeat(999), (i) => `\${.a${i}}\${.a${i}}`), '16,000,000 characters'],
    ['a long list', () => `model: [${'1,'.repeat(500_001)}]`, '500,000 values'],
    ['nested brackets', () => `model: ${'['.repeat(100_000)}`, '64 levels of nesting'],
    ['nested blocks', () => `model:\n  ${'- '.repeat(20_000)}1\nb: 1`, '64 levels of nesting'],
    ['blank lines', () => '\n'.repeat(3_000_001), '3,000,000 YAML tokens'],
    ['a long file', () => '#'.repeat(16_000_001), '16,000,000 bytes'],
  ]) {
    it(`refuses ${name}, naming the limit`, async () => {
      expect(await refusal('fit', ...layered(yaml()))).to.match(RegExp(`run.yaml.*over the limit of ${limit}`));
    });
  }

  it('takes a large vocabulary', async () => {
    const yaml = `model:\n${lines(50_000, (i) => `w${i}: ${i}`)}`;
    expect((await succeeds('fit', ...layered(yaml), '--printConfig')).stdout).to.include('w49999: 49999');
  });

  it('takes an anchor that is used many times', async () => {
    const { model } = await printed(`model:\n  lr: &r 0.5\n  extra:\n${lines(1000, () => '- *r')}`);
    expect(model.initArgs.extra).to.eql(Array(1000).fill(0.5));
  });
});

import { expect } from 'chai';
import '@fulgur/runtime';
import { rejection } from '../../../test/support/toy.js';

describe('a second copy of the runtime', () => {
  it('is refused, with the place of each', async () => {
    // The query makes Node evaluate the file again.
    const error = await rejection(import('../src/base/single-copy.js?again'));
    expect(error.code).to.equal('DUPLICATE_FULGUR');
    expect(error.message).to.match(/loaded from .*runtime.src.base, and another from .*runtime.src.base\. A loader/);
  });
});

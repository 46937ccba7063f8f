import { BatchFeed } from '@fulgur/nn';
import { expect } from 'chai';
import fc from 'fast-check';
import { DataLoader, DistributedSampler, Fabric, LambdaCallback, LightningModule, optim, tf } from 'fulgur';
import { useTemporaryFolder } from '../support/temporary-folder.js';
import { quietTrainer, rejection, Toy, toyLoader } from '../support/toy.js';
import { atCall } from './rig.js';
import { warningsOf } from './warnings.js';

const range = (length) => Array.from({ length }, (_, index) => index);
const loaderOf = (length, batchSize) => new DataLoader(range(length), { batchSize, shuffle: true });

class Recorder extends LightningModule {
  weight = tf.variable(tf.scalar(0));
  seen = [];

  trainingStep(ids) {
    this.seen.push(...ids.dataSync());
    return this.weight.mul(ids.size).mul(this.trainer.accumulateGradBatches).neg();
  }

  /** So the weight counts the samples whose gradient was used. */
  configureOptimizers = () => new optim.SGD(this.parameters(), { lr: 1 });
}

describe('resuming with another batch size', () => {
  const at = useTemporaryFolder();

  /** Trains one epoch in legs, each but the last cut short after `batches`. */
  async function inLegs(legs, callbacks = []) {
    const model = new Recorder();
    for (const [index, { data, batches = Infinity, accumulateGradBatches = 1 }] of legs.entries()) {
      const stop = async (trainer) => {
        await trainer.saveCheckpoint(at('a.ckpt'));
        throw new Error('Stopped');
      };
      const trainer = quietTrainer({
        accumulateGradBatches,
        callbacks: [atCall('onTrainBatchEnd', batches, stop), ...callbacks],
      });
      const fit = trainer.fit(model, { trainDataloaders: data, ckptPath: index > 0 ? at('a.ckpt') : undefined });
      if (batches === Infinity) await fit;
      else expect((await rejection(fit)).message).to.include('Stopped');
    }
    return model;
  }

  it('trains on each sample once, also in the middle of an accumulation', async () => {
    const leg = fc.record({
      size: fc.integer({ min: 1, max: 7 }),
      batches: fc.integer({ min: 1, max: 2 }),
      accumulateGradBatches: fc.constantFrom(1, 2, 4),
    });
    const property = fc.asyncProperty(
      fc.array(leg, { minLength: 1, maxLength: 2 }),
      fc.integer({ min: 1, max: 40 }),
      async (legs, size) => {
        const { seen, weight } = await inLegs(
          [...legs, { size }].map((each) => ({ ...each, data: loaderOf(29, each.size) })),
        );
        expect(seen).to.have.members(range(29));
        expect(weight.arraySync()).to.equal(29);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 20 });
  });

  it('ends the epoch in full when dropLast leaves it no batch', async () => {
    function fit(batchSize, callbacks, ckptPath?) {
      const [model, trainer] = [new Toy(), quietTrainer({ callbacks })];
      model.configureOptimizers = () => {
        const optimizer = new optim.SGD(model.parameters(), { lr: 0.5 });
        return { optimizer, lrScheduler: new optim.ExponentialLR(optimizer, { gamma: 0.5 }) };
      };
      const data = { trainDataloaders: toyLoader(10, { batchSize, dropLast: true }), valDataloaders: toyLoader() };
      return trainer.fit(model, { ...data, ckptPath }).then(() => trainer);
    }
    await fit(2, [atCall('onTrainBatchEnd', 2, (trainer) => trainer.saveCheckpoint(at('a.ckpt')))]);
    const { globalStep, optimizers, callbackMetrics } = await fit(8, [], at('a.ckpt'));
    expect([globalStep, optimizers[0].paramGroups[0].lr]).to.eql([2, 0.25]);
    expect(callbackMetrics).to.have.property('val_loss');
  });

  it('goes by batches if the checkpoint did not record its samples', async () => {
    const forget = new LambdaCallback({
      onSaveCheckpoint: (_trainer, _module, { ranks }) => void delete ranks[0].progress.samplesDone,
    });
    const legs = [
      { data: new DataLoader(range(8), { batchSize: 1 }), batches: 2 },
      { data: new DataLoader(range(8), { batchSize: 2 }) },
    ];
    expect((await inLegs(legs, [forget])).seen).to.eql([0, 1, 4, 5, 6, 7]);
  });

  it('warns where the source makes its own batches, and only there', async () => {
    const ready = (count) => range(count).map(() => tf.ones([12 / count]));
    const resume = (first, second) =>
      warningsOf('DATA_CHANGED', () => inLegs([{ data: first, batches: 1 }, { data: second }]));
    expect((await resume(ready(3), ready(6)))[0]).to.match(/had 3 batches .* has 6 batches/);
    expect(await resume(ready(3), ready(3))).to.eql([]);
    expect(await resume(loaderOf(12, 4), loaderOf(12, 2))).to.eql([]);
  });

  it('shares the rest among the ranks', async () => {
    const size = fc.integer({ min: 1, max: 5 });
    const property = fc.asyncProperty(
      size,
      size,
      size,
      fc.nat(3),
      fc.boolean(),
      async (worldSize, before, after, batches, own) => {
        const seen = [];
        for (const rank of range(worldSize)) {
          const order = own
            ? { sampler: new DistributedSampler(range(37), { rank, numReplicas: worldSize }) }
            : { shuffle: true };
          const feedOf = (batchSize) =>
            new BatchFeed(new DataLoader(range(37), { batchSize, ...order }), {
              name: 'data',
              shard: { rank, worldSize },
            });
          const read = async ({ feed, start }, most) => {
            const cursor = feed.open({ epoch: 0, seed: 1, start });
            for (let count = 0; count < most; count++) seen.push(...((await cursor.next())?.indices ?? []));
            await cursor.close();
          };
          const first = feedOf(before).seek(0, undefined);
          await read(first, batches);
          const rest = feedOf(after).seek(batches, first.samplesAt(batches));
          const count = seen.length;
          await read(rest, rest.feed.length - rest.start);
          expect(seen.length - count).to.equal(Math.max(0, rest.feed.split.counts[rank] - rest.start * after));
        }
        expect(seen).to.have.members(range(37));
      },
    );
    await fc.assert(property, { seed: 2, numRuns: 60 });
  });

  it("holds for Fabric's loaders", async () => {
    const fabric = new Fabric();
    const [first, second] = [3, 4].map((size) => fabric.setupDataloaders(loaderOf(14, size)));
    const seen = [];
    for await (const ids of first) {
      if (seen.push(...ids.dataSync()) < 6) continue;
      second.loadStateDict(first.stateDict());
      break;
    }
    for await (const ids of second) seen.push(...ids.dataSync());
    expect(seen).to.have.members(range(14));
  });
});

import { expect } from 'chai';
import {
  Callback,
  enableGrad,
  Fabric,
  GradScaler,
  HPUAccelerator,
  LazyStrategy,
  MixedPrecision,
  Precision,
  SingleHPUStrategy,
  Strategy,
  tf,
  toolkit,
} from 'fulgur';
import { quietTrainer, rejection, Toy, toyData, toyLoader, weightsOf } from '../support/toy.js';

const snakeCase = (name) => name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
const gradientsOf = (module) => module.parameters().flatMap(({ grad }) => [...grad.dataSync()]);
const float16 = () => ({ precision: '16-mixed', scaler: new GradScaler({ initScale: 1024 }) });

/** A subclass that overrides every hook but the one whose override is meant to replace it. */
function overriding(Base, spell, callsSuper) {
  class Subclass extends Base {
    calls = 0;
  }
  for (const hook of toolkit.HOOK_NAMES.filter((name) => name !== 'configureGradientClipping')) {
    Subclass.prototype[spell(hook)] = function (...args) {
      this.calls++;
      if (callsSuper) return Base.prototype[hook].apply(this, args);
    };
  }
  return Subclass;
}

/** Halves gradients, as a mean with a rank that has none would. */
class Halving extends Strategy {
  reduceGradients(optimizer) {
    for (const parameter of optimizer.parameters()) parameter.grad = parameter.grad.div(2);
  }
}

/** The gradients that callbacks see, and the weights in the end. */
async function observe(options, events = []) {
  const [model, watcher] = [new Toy(), new Callback()];
  watcher.onAfterBackward = watcher.onBeforeOptimizerStep = () => void events.push(gradientsOf(model));
  await quietTrainer({ ...options, callbacks: [watcher], gradientClipVal: 0.1 }).fit(model, toyData());
  return [...events, weightsOf(model)];
}

function onHpu(Class) {
  const events = [];
  class TestHPU extends HPUAccelerator {
    markStep = () => void events.push('mark');
    toDevice(value) {
      if (value instanceof Toy) events.push('module moved');
      return value;
    }
  }
  return observe({ accelerator: new TestHPU(), strategy: new Class() }, events);
}

for (const [spelling, spell] of Object.entries({ camelCase: (name) => name, snake_case: snakeCase })) {
  for (const callsSuper of [false, true]) {
    describe(`a plugin with ${spelling} overrides that ${callsSuper ? 'call' : 'do not call'} super`, () => {
      const subclassOf = (Base) => overriding(Base, spell, callsSuper);

      it('reduces gradients once, before callbacks see them', async () => {
        const strategy = new (subclassOf(Halving))();
        expect(await observe({ strategy })).to.eql(await observe({ strategy: new Halving() }));
        expect(strategy.calls).to.be.above(0);
      });

      it('unscales gradients once, before they are seen and clipped', async () => {
        const seen = await observe({ precision: new (subclassOf(MixedPrecision))(float16()) });
        expect(seen).to.eql(await observe({ precision: new MixedPrecision(float16()) }));
        expect(seen[1]).to.eql(seen[0].map((value) => value / 1024));
      });

      it('moves the module and marks an HPU as often as its base class', async () => {
        expect(await onHpu(subclassOf(SingleHPUStrategy))).to.eql(await onHpu(SingleHPUStrategy));
      });

      it('reduces and unscales under Fabric', () => {
        const [plain, overridden] = [(Base) => Base, subclassOf].map((classOf) => {
          const precision = new (classOf(MixedPrecision))(float16());
          const [fabric, toy] = [new Fabric({ strategy: new (classOf(Halving))(), precision }), new Toy()];
          const [, optimizer] = fabric.setup(toy, toy.configureOptimizers());
          const seen = [];
          fabric.hooks.onBeforeOptimizerStep.tap('look', () => void seen.push(...gradientsOf(toy)));
          enableGrad(() => fabric.backward(toy.loss([tf.ones([1, 2]), tf.zeros([1, 1])])));
          optimizer.step();
          return seen;
        });
        expect(overridden).to.eql(plain).and.eql([0.75, 0.75, 0.75]);
      });

      it('tears a lazy graph down, under a Trainer and under Fabric', async function () {
        if (!toolkit.isNativeBackend()) this.skip();
        const { dispose } = toolkit.LazyGraph.prototype;
        let disposals = 0;
        toolkit.LazyGraph.prototype.dispose = function () {
          disposals++;
          dispose.call(this);
        };
        try {
          await observe({ strategy: new (subclassOf(LazyStrategy))() });
          await new Fabric({ strategy: new (subclassOf(LazyStrategy))() }).teardown();
        } finally {
          toolkit.LazyGraph.prototype.dispose = dispose;
        }
        expect(disposals).to.equal(2);
      });
    });
  }
}

describe("an override of a plugin's hook", () => {
  const fit = (options, model = new Toy()) =>
    quietTrainer({ maxSteps: 1, ...options }).fit(model, { trainDataloaders: toyLoader() });

  it('has the work done where it calls super', async () => {
    const seen = [];
    class Looking extends Halving {
      onAfterBackward(host, module) {
        seen.push(gradientsOf(module));
        super.onAfterBackward(host, module);
        seen.push(gradientsOf(module));
      }
    }
    await fit({ strategy: new Looking() });
    expect(seen[1]).to.eql(seen[0].map((value) => value / 2)).and.not.eql(seen[0]); // prettier-ignore
  });

  it("is awaited before a third party's essential method runs", async () => {
    const events = [];
    class Base extends Callback {
      static {
        this.essentialHooks('onFitEnd');
      }
      async onFitEnd() {
        await null;
        events.push('base');
      }
    }
    class Late extends Base {
      async onFitEnd() {
        await new Promise(setImmediate);
        events.push('override');
      }
    }
    await fit({ callbacks: [new Late(), Object.assign(new Callback(), { onFitEnd: () => void events.push('next') })] });
    expect(events).to.eql(['override', 'base', 'next']);
  });

  it('must still be synchronous within a step', async () => {
    const strategy = Object.assign(new Strategy(), { async onAfterBackward() {} });
    expect((await rejection(fit({ strategy }))).code).to.equal('ASYNC_NOT_ALLOWED');
  });

  it('replaces clipping, if it is configureGradientClipping', async () => {
    class Unclipped extends Precision {
      configureGradientClipping() {}
    }
    const model = new Toy();
    await fit({ precision: new Unclipped(), gradientClipVal: 1e-3 }, model);
    expect(Math.hypot(...gradientsOf(model))).to.be.above(0.1);
  });
});

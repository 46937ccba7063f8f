// What surrounds `configureModel`, which is raised before every run though a model should be built only once.
import { builtVariables } from '@fulgur/nn';
import { warnOnce, type MaybePromise } from '@fulgur/runtime';
import { noteBase } from './checkpoint/frozen-weights.js';
import type { LightningModule } from './lightning-module.js';

const trained = new WeakSet<LightningModule>();

/** From here on, the module has weights that building it again would lose. */
export const noteTrained = (module: LightningModule): void => void trained.add(module);

/** Runs the hook by `raise`. With `loadsWeights`, a checkpoint's are about to replace the module's anyway. */
export async function configureModel(
  module: LightningModule,
  raise: () => MaybePromise<unknown>,
  loadsWeights: boolean,
): Promise<void> {
  const before = new Map(builtVariables(module).map((variable) => [variable, variable.dataId]));
  await raise();
  noteBase(module, (variable) => !before.has(variable));
  if (loadsWeights || !trained.has(module)) return;
  const after = new Set(builtVariables(module));
  const lost = [...before].filter(([variable, dataId]) => !after.has(variable) || variable.dataId !== dataId);
  if (lost.length === 0) return;
  warnOnce(
    'MODEL_REPLACED',
    `configureModel has replaced ${lost.length} weights of ${module.constructor.name} that had been trained or loaded ` +
      'from a checkpoint. It is called before every fit, validate, test and predict, so build only what is missing: ' +
      '`if (this.model) return;`.',
  );
}

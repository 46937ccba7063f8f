// Calls the module's step methods.
import { FulgurError, scoped, refusePromise } from '@fulgur/runtime';
import { types } from 'node:util';
import { asyncStepError, findMethod, snakeCase, type Method } from '../hooks/methods.js';
import type { LightningModule } from '../lightning-module.js';
import type { StepKind } from '../plugins/strategy.js';
import type { TrainerContext } from '../trainer/context.js';

export const STEPS = {
  train: { method: 'trainingStep', context: 'trainStepContext' },
  validation: { method: 'validationStep', context: 'valStepContext' },
  test: { method: 'testStep', context: 'testStepContext' },
  predict: { method: 'predictStep', context: 'predictStepContext' },
} as const;

export function findStep(module: LightningModule, kind: StepKind): Method | undefined {
  const step = findMethod(module, STEPS[kind].method);
  if (step || kind !== 'predict') return step;
  const forward = findMethod(module, 'forward');
  return forward && ((batch) => forward(batch));
}

/** Throws if the step method is missing or declared `async`. */
export function checkStep(module: LightningModule, kind: StepKind): void {
  const { method } = STEPS[kind];
  const what = `${module.constructor.name}.${method}`;
  if (!findStep(module, kind)) {
    throw new FulgurError(
      'MISSING_METHOD',
      `${what} is not defined${kind === 'predict' ? ', nor is forward' : ''}. This run needs it.`,
    );
  }
  const members = module as unknown as Record<string, unknown>;
  if (types.isAsyncFunction(members[snakeCase(method)] ?? members[method])) throw asyncStepError(what);
}

/** Calls a step method in the precision's context, and frees what it made and did not return. */
export function callStep({ module, bus, strategy }: TrainerContext, kind: StepKind, ...args: unknown[]): unknown {
  const { method, context } = STEPS[kind];
  const step = findStep(module, kind)!;
  return bus.watchers.watch(method, () =>
    scoped(() =>
      bus.within(method, () => strategy.precision[context](() => refusePromise(method, step(...args), asyncStepError))),
    ),
  );
}

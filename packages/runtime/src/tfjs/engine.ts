// Puts Fulgur's ownership, dispatch and tape in the place of those of tfjs's engine.
import * as tf from '@tensorflow/tfjs';
import { engine } from '../backend/internals.js';
import { runKernel } from '../engine/dispatch.js';
import { customGrad, gradients } from '../engine/functional.js';
import { endScope, keep, throwIfFreed, track } from '../engine/ownership.js';
import { replaceMembers } from './patch.js';

export function patchEngine(): void {
  replaceMembers(engine, { track, keep, endScope, runKernel, gradients, customGrad });
  replaceMembers<object>(tf.Tensor.prototype, { throwIfDisposed: throwIfFreed });
}

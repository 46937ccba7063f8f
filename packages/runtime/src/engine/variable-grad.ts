// A variable's `grad`.
import * as tf from '@tensorflow/tfjs';
import type { Rank } from '@tensorflow/tfjs';
import { isTensor } from './containers.js';
import { ParkedTensor } from './parked-tensor.js';
import { hold, letGo, letGoAfterScope, scoped } from './ownership.js';
import { describeValue, FulgurError } from '../base/errors.js';
import { hasFailed } from '../backend/buffers.js';
import { holdWithHistory } from './tape.js';

declare module '@tensorflow/tfjs-core/dist/tensor.js' {
  // eslint-disable-next-line @typescript-eslint/no-unused-vars -- a merged interface must repeat the parameter
  interface Variable<R extends Rank = Rank> {
    /** The gradient that `backward` has accumulated, or `null`. The variable owns it: keep it to use it later. */
    grad: tf.Tensor | null;
  }
}

const GRAD = Symbol('grad');
type WithGrad = tf.Variable & { [GRAD]?: tf.Tensor | ParkedTensor };

export function readGrad(this: WithGrad): tf.Tensor | null {
  const stored = this[GRAD];
  if (!(stored instanceof ParkedTensor)) return stored ?? null;
  const gradient = (this[GRAD] = scoped(() => hold(stored.toTensor())));
  stored.release();
  return gradient;
}

export function writeGrad(this: WithGrad, gradient: tf.Tensor | null | undefined): void {
  const previous = this[GRAD];
  if (gradient === previous) return;
  if (gradient !== null && gradient !== undefined) {
    if (!isTensor(gradient) || gradient.dtype !== this.dtype || !tf.util.arraysEqual(gradient.shape, this.shape)) {
      const given = isTensor(gradient) ? `${gradient.dtype} [${gradient.shape.join(', ')}]` : describeValue(gradient);
      throw new FulgurError(
        'GRADIENT_MISMATCH',
        `grad must be null or a ${this.dtype} tensor of shape [${this.shape.join(', ')}], not ${given}.`,
      );
    }
  }
  this[GRAD] = gradient ? holdWithHistory(gradient) : undefined;
  if (isTensor(previous)) letGoAfterScope(previous);
  else previous?.release();
}

/** Parks the gradient until it is next read, so that a finished run leaves no tensor behind. */
export function parkGrad(variable: tf.Variable): void {
  const stored = (variable as WithGrad)[GRAD];
  if (!isTensor(stored)) return;
  (variable as WithGrad)[GRAD] = stored.isDisposed || hasFailed(stored) ? undefined : new ParkedTensor(stored);
  letGo(stored);
}

/** For a variable that is being disposed. */
export function dropGrad(variable: WithGrad): void {
  const stored = variable[GRAD];
  variable[GRAD] = undefined;
  if (isTensor(stored)) letGo(stored);
  else stored?.release();
}

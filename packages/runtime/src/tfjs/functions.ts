// The functions of tfjs whose fault lies before their kernel.
import * as tf from '@tensorflow/tfjs';
import { logSigmoid } from '../ops/activations.js';
import { divNoNan } from '../ops/arithmetic.js';
import { conv1d } from '../ops/convolution.js';
import { ones, zeros } from '../ops/fills.js';
import { fusedOps } from '../ops/fused.js';
import { broadcastTo } from '../ops/layout.js';
import { crossEntropies } from '../ops/losses.js';
import { euclideanNorm, norm } from '../ops/reductions.js';
import { where } from '../ops/selection.js';
import { logSoftmax, softmax } from '../ops/softmax.js';
import { forwardTo } from './forwarders.js';
import { replaceMembers } from './patch.js';

export function patchFunctions(): void {
  forwardTo({
    broadcastTo,
    conv1d,
    divNoNan,
    euclideanNorm,
    logSigmoid,
    logSoftmax,
    norm,
    ones,
    softmax,
    where,
    zeros,
  });
  replaceMembers<object>(tf.fused, fusedOps);
  replaceMembers(tf.losses, crossEntropies);
}

// TensorFlow reaches oneDNN's softmax, which is several times faster than Eigen's, only by rewriting a graph. Asking
// for it by name gives eager runs that speed too, and the same bits as a graph.
import * as tf from '@tensorflow/tfjs';
import { messageOf } from '../errors.js';
import { nativeBackend, type NativeHandle } from '../native/binding.js';
import { attr, FLOAT32, type NativeOps, type Operand } from '../native/ops.js';
import { runOwn, suitOwnOps } from '../own/ops.js';

const OP = '_MklSoftmax';
const ATTRS = [...FLOAT32, attr.string('_kernel', 'MklNameChangeOp')];
/** Below this many values, setting oneDNN up costs more than it saves. */
const SMALLEST = 16_384;
/** Shorter rows do not fill its vector instructions. */
const NARROWEST = 16;
const MAX_RANK = 5;

let missing = false;

/** The softmax over the last axis, or undefined where oneDNN is off, absent or slower. */
export function oneDnnSoftmax(ops: NativeOps, x: Operand): NativeHandle | undefined {
  if (x.shape.length > MAX_RANK) return undefined;
  if (missing || tf.util.sizeFromShape(x.shape) < SMALLEST || x.shape.at(-1)! < NARROWEST) return undefined;
  if (nativeBackend()?.isUsingGpuDevice || process.env.TF_ENABLE_ONEDNN_OPTS === '0') return undefined;
  try {
    return ops.run(OP, [x], ATTRS);
  } catch (error) {
    // Other builds of libtensorflow lack the op, or give it other inputs.
    if (!messageOf(error).includes(OP)) throw error;
    missing = true;
    return undefined;
  }
}

/** The softmax over the last axis, by the fastest route. */
export function softmax(ops: NativeOps, x: Operand): NativeHandle {
  if (x.shape.length > 0 && suitOwnOps(x)) return runOwn(ops, 'Softmax', [x])[0];
  return oneDnnSoftmax(ops, x) ?? ops.run('Softmax', [x]);
}

// Ops that have no gradient, and what to use in their place.
import { FulgurError } from '../base/errors.js';
import { defineOp, gradientFrom, type Gradient } from './support/define.js';

const SAMPLE_BY_HAND = 'sample the pixels with tf.gatherND and weight them';
const GATHER_AND_SUM = 'use tf.gather, then tf.unsortedSegmentSum';

/** Per kernel, the op that users know it by and the remedy. */
export const REFUSALS: Record<string, [op: string, remedy: string]> = {
  Bincount: ['bincount', 'use tf.unsortedSegmentSum'],
  CropAndResize: ['image.cropAndResize', 'use tf.slice, then tf.image.resizeBilinear'],
  DenseBincount: ['denseBincount', 'use tf.unsortedSegmentSum'],
  NonMaxSuppressionV5: ['image.nonMaxSuppressionWithScore', 'tf.gather the scores at the selected indices'],
  RaggedGather: ['raggedGather', 'use tf.gather on the dense values'],
  RaggedRange: ['raggedRange', 'scale and shift a tf.range'],
  RaggedTensorToTensor: ['raggedTensorToTensor', 'use tf.scatterND'],
  RotateWithOffset: ['image.rotateWithOffset', SAMPLE_BY_HAND],
  SparseFillEmptyRows: ['sparse.sparseFillEmptyRows', 'use tf.concat and tf.gather on the values'],
  SparseSegmentMean: ['sparse.sparseSegmentMean', GATHER_AND_SUM],
  SparseSegmentSum: ['sparse.sparseSegmentSum', GATHER_AND_SUM],
  SparseToDense: ['sparseToDense', 'use tf.scatterND'],
  Transform: ['image.transform', SAMPLE_BY_HAND],
  Unique: ['unique', 'use tf.unsortedSegmentSum with the indices that it returns'],
};

export function refusedGradient(kernel: string): Gradient {
  const [op, remedy] = REFUSALS[kernel]!;
  return gradientFrom([], () => {
    throw new FulgurError(
      'NO_GRADIENT',
      `tf.${op} cannot be differentiated. Instead, ${remedy}; or detach() its inputs if no gradient should flow there.`,
    );
  });
}

// images.ts defines CropAndResize.
for (const kernel of Object.keys(REFUSALS)) {
  if (kernel !== 'CropAndResize') defineOp(kernel, { gradient: refusedGradient(kernel) });
}

// Turns encodings of different lengths into tensors.
import { FulgurError, rules, tf, type Rules } from '@fulgur/runtime';

/** How a batch is padded. */
export interface PaddingOptions {
  /** Whether rows are padded to the longest of them, as by default, or to `maxLength`. */
  padding?: 'longest' | 'max_length';
  /** Defaults to the tokenizer's `paddingSide`. `generate` needs `'left'`. */
  paddingSide?: 'left' | 'right';
  /** Rounds the padded length up to a multiple of this. */
  padToMultipleOf?: number;
}

/** A batch as a model takes it. Each tensor is int32 `[batch, tokens]`. */
export interface EncodedBatch {
  inputIds: tf.Tensor2D;
  /** 1 for a token and 0 for padding. */
  attentionMask: tf.Tensor2D;
  /** Only from BERT's kind of tokenizer. */
  tokenTypeIds?: tf.Tensor2D;
}

export const SIDE = rules.oneOf('left', 'right');
export const PADDING_RULES: Rules<PaddingOptions> = {
  padding: rules.oneOf('longest', 'max_length'),
  paddingSide: SIDE,
  padToMultipleOf: rules.integerFrom(1),
};

export function padRows(
  rows: readonly (readonly number[])[],
  length: number,
  side: 'left' | 'right',
  filler: number | undefined,
): tf.Tensor2D {
  if (filler === undefined && rows.some((row) => row.length < length)) {
    throw new FulgurError(
      'INVALID_PADDING',
      'The tokenizer has no pad token, so it cannot make one batch of texts of different lengths. Give it one: tokenizer.padToken = tokenizer.eosToken.',
    );
  }
  const values = new Int32Array(rows.length * length).fill(filler ?? 0);
  rows.forEach((row, index) => values.set(row, index * length + (side === 'left' ? length - row.length : 0)));
  return tf.tensor2d(values, [rows.length, length], 'int32');
}

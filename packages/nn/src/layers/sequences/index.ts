// The layers for sequences. Every name here is public, in `nn`.
export { GRU } from './gru.js';
export { LSTM, type LSTMState } from './lstm.js';
export {
  MultiheadAttention,
  type MultiheadAttentionInputs,
  type MultiheadAttentionOptions,
} from './multihead-attention.js';
export type { RecurrentInputs, RecurrentOptions } from './recurrent.js';
export {
  TransformerDecoderLayer,
  TransformerEncoderLayer,
  type TransformerDecoderMasks,
  type TransformerEncoderLayerMasks,
  type TransformerLayerOptions,
} from './transformer-layers.js';
export {
  TransformerDecoder,
  TransformerEncoder,
  type TransformerEncoderMasks,
  type TransformerStackOptions,
} from './transformer-stacks.js';

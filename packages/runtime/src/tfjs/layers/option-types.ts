// The types of the options that Fulgur adds to `tf.layers`. tfjs exports its argument types from these files only.
import type {
  GlobalAveragePooling1D,
  GlobalMaxPooling1D,
  GlobalPooling2DLayerArgs,
} from '@tensorflow/tfjs-layers/dist/layers/pooling.js';

declare module '@tensorflow/tfjs-layers/dist/layers/convolutional.js' {
  interface ConvLayerArgs {
    /** Splits the channels into this many groups, each with its own filters. For `conv1d`, `conv2d` and `conv3d`. */
    groups?: number;
  }
}

declare module '@tensorflow/tfjs-layers/dist/layers/pooling.js' {
  interface Pooling1DLayerArgs {
    dataFormat?: 'channelsFirst' | 'channelsLast';
  }
  interface GlobalPooling2DLayerArgs {
    /** Keeps the pooled axes, with a size of 1. */
    keepdims?: boolean;
  }
}

declare module '@tensorflow/tfjs-layers/dist/exports_layers.js' {
  function globalAveragePooling1d(args: GlobalPooling2DLayerArgs): GlobalAveragePooling1D;
  function globalMaxPooling1d(args: GlobalPooling2DLayerArgs): GlobalMaxPooling1D;
}

declare module '@tensorflow/tfjs-layers/dist/layers/recurrent.js' {
  interface BaseRNNLayerArgs {
    /** Gives 0 at a masked step, in place of the last output. */
    zeroOutputForMask?: boolean;
  }
  interface GRULayerArgs {
    /** Applies the reset gate after the recurrent product, as current Keras and PyTorch do. */
    resetAfter?: boolean;
  }
}

declare module '@tensorflow/tfjs-layers/dist/layers/advanced_activations.js' {
  interface ReLULayerArgs {
    /** The slope below the threshold. Default 0. */
    negativeSlope?: number;
    /** Default 0. */
    threshold?: number;
  }
  interface LeakyReLULayerArgs {
    /** Keras 3's name for `alpha`. */
    negativeSlope?: number;
  }
}

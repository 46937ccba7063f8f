// The regularizers that `model.fit` adds to its loss. tfjs misses those of recurrent cells, and repeats a shared layer's.
import * as tf from '@tensorflow/tfjs';
import { scoped } from '../../engine/ownership.js';
import { isLayer, isModel, isOneOf, type Layer } from './internals.js';
import { layerFields } from './structure.js';
import { replaceMembers } from '../patch.js';

const isWrapper = isOneOf('TimeDistributed', 'Bidirectional');
const holdsCells = isOneOf('RNN', 'StackedRNNCells');

function penalized(layer: Layer): Layer[] {
  const isHollow = isModel(layer) || isWrapper(layer);
  if (!isHollow && !holdsCells(layer)) return [layer];
  const inner = layerFields(layer).flatMap(([, value]) => [value].flat().filter(isLayer).flatMap(penalized));
  return isHollow ? inner : [layer, ...inner];
}

export function patchPenalties(): void {
  replaceMembers(tf.LayersModel.prototype, {
    calculateLosses(this: Layer) {
      return scoped(() => [...new Set(penalized(this))].flatMap((layer) => layer.calculateLosses()));
    },
  });
}

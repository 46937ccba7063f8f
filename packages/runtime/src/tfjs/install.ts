// Loads the backend and makes every change to tfjs. It runs once, when the package is first imported.
// These two imports stay first: they have to run before any `import` of tfjs does.
import '../base/single-copy.js';
import './forwarders.js';
import { loadRuntime } from '../backend/load.js';
import { patchBookkeeping } from './bookkeeping.js';
import { patchCsv } from './csv.js';
import { patchEngine } from './engine.js';
import { patchFunctions } from './functions.js';
import { patchKernels } from './kernels.js';
import { patchForAdoption } from './layers/adoption.js';
import { patchApply } from './layers/apply.js';
import { patchConvolutions } from './layers/convolution.js';
import { patchDense } from './layers/dense.js';
import { patchFormulas } from './layers/formulas.js';
import { patchFusedLayers } from './layers/fused.js';
import { patchGraph } from './layers/graph.js';
import { patchResetAfter } from './layers/gru.js';
import { patchKerasConfigs } from './layers/keras-config.js';
import { patchMasks } from './layers/masks.js';
import { patchModelWeights } from './layers/model-weights.js';
import { patchOptions } from './layers/options.js';
import { patchPenalties } from './layers/penalties.js';
import { patchSave } from './layers/portability.js';
import { patchRecurrent } from './layers/recurrent.js';
import { patchTimeDistributed } from './layers/time-distributed.js';
import { patchVariableMaking } from './layers/variables.js';
import { patchRandom } from './random.js';
import { patchStorage } from './storage.js';
import { patchVariable } from './variable.js';

const PATCHES = [
  // First, while there is no tensor yet.
  patchBookkeeping,
  patchEngine,
  patchStorage,
  patchVariable,
  patchKernels,
  patchFunctions,
  patchRandom,
  patchCsv,
  patchVariableMaking,
  patchForAdoption,
  patchApply,
  patchDense,
  patchFusedLayers,
  patchConvolutions,
  patchFormulas,
  patchRecurrent,
  patchResetAfter,
  patchTimeDistributed,
  patchMasks,
  patchGraph,
  patchOptions,
  patchKerasConfigs,
  patchModelWeights,
  patchPenalties,
  patchSave,
];

loadRuntime();
for (const patch of PATCHES) patch();

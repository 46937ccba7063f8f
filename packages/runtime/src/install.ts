// Loads the backend and puts Fulgur's parts into tfjs. It runs once, when the package is first imported.
// These imports stay first: they have to run before any `import` of tfjs does.
import './single-copy.js';
import './repairs/replace-op.js';

import { installFunctionalGradients } from './autograd/functional.js';
import { installVariableGrad } from './autograd/variable-grad.js';
import { installBookkeeping } from './engine/bookkeeping.js';
import { installDeferredTensors } from './engine/deferred-tensor.js';
import { installDispatch } from './engine/dispatch.js';
import { installOwnership } from './engine/ownership.js';
import { installLayers } from './layers/install.js';
import { installFusedLayers } from './kernels/fused-layers.js';
import { loadRuntime } from './native/load.js';
import { shieldSessions } from './own/main-thread.js';
import { installOwnOps } from './own/take-over.js';
import { installRandom } from './random/install.js';
import { installRepairs } from './repairs/install.js';

loadRuntime();
installBookkeeping();
installOwnership();
installDispatch();
installDeferredTensors();
installFunctionalGradients();
installVariableGrad();
installLayers();
installRandom();
installFusedLayers();
installRepairs();
installOwnOps();
shieldSessions();

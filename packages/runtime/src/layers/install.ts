import { installAdoption } from './adoption.js';
import { installApply } from './apply.js';
import { installDense } from './dense.js';
import { installFusedRecurrent } from './fused-recurrent.js';
import { installRecurrent } from './recurrent.js';
import { installSequential } from './sequential.js';
import { installVariableRecords } from './variables.js';

export function installLayers(): void {
  installVariableRecords();
  installAdoption();
  installApply();
  installDense();
  // Before the repairs, which wrap it.
  installFusedRecurrent();
  installRecurrent();
  installSequential();
}

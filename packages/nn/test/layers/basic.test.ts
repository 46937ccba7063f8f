import { describeOnBackends } from '../../../../test/support/each-backend.js';
import { replayEach } from './replay.js';

describeOnBackends("nn's basic layers against PyTorch", () => replayEach('basic'));

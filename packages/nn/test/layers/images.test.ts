import { describeOnBackends } from '../../../../test/support/each-backend.js';
import { replayEach } from './replay.js';

describeOnBackends("nn's layers for images against PyTorch", () => replayEach('images'));

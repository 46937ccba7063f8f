export { openRepository, type HubOptions, type Repository } from './repository.js';

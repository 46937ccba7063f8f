export { HUB_RULES, openRepository, type HubOptions, type Repository } from './repository.js';

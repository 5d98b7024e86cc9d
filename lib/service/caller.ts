// lib/service holds the use cases. Each takes a `Caller` and validated input, enforces the rules of auth/policy.ts, and
// returns a type of lib/contract. It may import every folder below api and workers, so it knows nothing of HTTP, and a
// worker can call it as a route does.
import type { Token } from '../contract/tokens.ts';
import type { Services } from '../store/services.ts';

/** The token on whose behalf a use case runs, and the services that it may use. */
export interface Caller {
  services: Services;
  token: Token;
}

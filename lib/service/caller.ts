// lib/service holds the use cases, which routes and workers both call. Each takes a `Caller` and validated input,
// enforces the rules of auth/policy.ts, and returns a type of lib/contract. It may import layers 0 to 3 (see
// docs/architecture.md), so it knows nothing of HTTP requests.
import type { Token } from '../contract/tokens.ts';
import type { Services } from '../store/services.ts';

/** The token on whose behalf a use case runs, and the services that it may use. */
export interface Caller {
  services: Services;
  token: Token;
}

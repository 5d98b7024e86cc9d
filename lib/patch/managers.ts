/*
 * A client that names no field manager gets the start of its User-Agent, which is `Mozilla` for any browser. That name
 * is all that tells a person from a controller.
 */

const INTERACTIVE =
  /^(kubectl.*|(oc|k9s|(open|free)?lens(-?desktop)?|node-fetch|headlamp(-server)?|(kubernetes-)?dashboard(-api)?|octant|kubenav|aptakube|seabird|kdash|mozilla)(\.exe)?)$/i;
const HTTP_CLIENTS = /^(curl|wget|httpie|postmanruntime|unknown)$/i;

/** Whether the manager is a client that people work in. */
export function isPerson(manager: string): boolean {
  return INTERACTIVE.test(manager);
}

/** A bare HTTP client may be a person or a script, so it is neither. */
export function isController(manager: string): boolean {
  return !isPerson(manager) && !HTTP_CLIENTS.test(manager);
}

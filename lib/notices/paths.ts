// A path can hold a value: that of a set's element, or of a list's key. A notification holds none.
const STEP = /\.?[\w-]+|\[\d+\]|\[(?<key>\w+)=[\w./:-]*\]|(?<quoted>\["[\w./-]+"\])/y;
/** Below any other field, `["a.b"]` may be an element of a set and not a key of a map. */
const MAPS = /(^|\.)(labels|annotations|data|stringData|binaryData|matchLabels|nodeSelector|selector|limits|requests)$/;
const MAX_PATH_LENGTH = 200;

/**
 * Reads a list of paths that are joined by commas, without their values. It stops at the first step that it cannot be
 * sure of, since what follows may be part of a value:
 *
 *   containers[name=web].image, data["app.conf"]   →  both, as they are
 *   hostAliases[ip=10.0.0.1].hostnames             →  hostAliases[*].hostnames
 *   spec.words["a, b"], spec.size                  →  spec.words
 */
export function valuelessPaths(text: string): string[] {
  const paths = [''];
  for (let at = 0; at < text.length;) {
    if (text.startsWith(', ', at)) {
      paths.push('');
      at += 2;
    }
    STEP.lastIndex = at;
    const step = STEP.exec(text);
    if (step === null) break;
    const { key = 'name', quoted } = step.groups ?? {};
    const path = paths.pop() ?? '';
    const isValue = key !== 'name' || (quoted !== undefined && !MAPS.test(path));
    paths.push(path + (isValue ? '[*]' : step[0]));
    at = STEP.lastIndex;
  }
  return [...new Set(paths.filter(Boolean).map((path) => path.slice(0, MAX_PATH_LENGTH)))];
}

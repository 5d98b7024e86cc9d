// This is the only file in lib that imports scripts/, and it is never shipped: the build replaces it with the built
// page (see `embedPage` in scripts/build-page.ts). It runs only when Tidemark is started from source, as in tests,
// where nothing has built the page beforehand.
// oxlint-disable-next-line no-restricted-imports
import { buildPage } from '../../scripts/build-page.ts';

export const files: Record<string, string> = (await buildPage()).files;

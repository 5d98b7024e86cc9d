// Test files share a worker, so what one of them changes in the process is undone after it. vitest restores the spies.
import { afterAll, vi } from 'vitest';

afterAll(() => void vi.useRealTimers().unstubAllEnvs().unstubAllGlobals());

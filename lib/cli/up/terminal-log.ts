import type { Log, LogFields } from '../../common/log.ts';
import { note } from '../output.ts';

/** Writes each log entry as one line on standard error. */
export function terminalLog(): Log {
  const write = (level: string, message: string, fields: LogFields = {}): void => {
    const pairs = Object.entries(fields).flatMap(([name, value]) => {
      if (value === undefined) return [];
      return `${name}=${/^[\w./:@-]+$/.test(String(value)) ? value : JSON.stringify(value)}`;
    });
    note([new Date().toTimeString().slice(0, 8), level + message, ...pairs].join(' '));
  };
  return {
    info: (message, fields) => write('', message, fields),
    warn: (message, fields) => write('warning: ', message, fields),
    error: (message, fields) => write('error: ', message, fields),
    metric: () => undefined,
  };
}

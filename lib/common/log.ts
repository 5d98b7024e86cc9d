export type LogFields = Record<string, string | number | boolean | undefined>;

/** Fields must be scalars, so that an object such as a Secret cannot be logged by accident. */
export interface Log {
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
  metric(name: string, value: number, unit?: 'Count' | 'Seconds' | 'Bytes'): void;
}

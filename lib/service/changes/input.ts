// The arguments that the use cases in this folder share.
import type { ReadContext } from '../../history/read/read.ts';
import type { Caller } from '../caller.ts';

export interface ReadCaller extends Caller, ReadContext {
  /** A page ends early so that it can be returned before this time. */
  deadline: number;
}

/** A use case pages with a cursor of its own type. The caller converts between cursors and continue tokens. */
export interface Paging<Cursor> {
  /** Where the previous page ended. It is undefined for the first page. */
  cursor: Cursor | undefined;
  tokenFor: (cursor: Cursor) => Promise<string>;
}

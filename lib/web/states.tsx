import type { ComponentChildren, VNode } from 'preact';
import type { Fetched } from './api.ts';
import { sentence } from './format.ts';

export function Loading({ what }: { what: string }): VNode {
  return (
    <p class="blank" role="status">
      <span class="spinner" />
      Loading {what}…
    </p>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="blank">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Failure({ what, error, retry }: { what: string; error: string; retry?: () => void }): VNode {
  return (
    <div class="notice bad" role="alert">
      <span>
        <strong>Could not load {what}.</strong> {sentence(error)}
      </span>
      {retry && <button onClick={retry}>Try again</button>}
    </div>
  );
}

interface LoadedProps<T> {
  what: string;
  fetched: Fetched<T>;
  children: (data: T) => ComponentChildren;
}

/** Data that refreshes by itself outlasts a failure, so it belongs inside `Freshness`, which says when it is old. */
export function Loaded<T>({ what, fetched: { data, error, every, reload }, children }: LoadedProps<T>): VNode {
  if (data !== undefined && (error === undefined || every !== undefined)) return <>{children(data)}</>;
  return error === undefined ? <Loading what={what} /> : <Failure what={what} error={error} retry={reload} />;
}

const LINES_SHOWN = 100;

/** Shows a title that expands into a list. */
export function Notes({ title, lines }: { title: string; lines: readonly string[] }): VNode | null {
  if (lines.length === 0) return null;
  return (
    <details class="notes">
      <summary>{title}</summary>
      <ul tabIndex={0}>
        {lines.slice(0, LINES_SHOWN).map((line) => (
          <li>{line}</li>
        ))}
        {lines.length > LINES_SHOWN && <li>and {lines.length - LINES_SHOWN} more</li>}
      </ul>
    </details>
  );
}

import type { VNode } from 'preact';

const PATHS = {
  earlier: 'M10 3 5 8l5 5',
  later: 'm6 3 5 5-5 5',
  plus: 'M3 8h10M8 3v10',
  minus: 'M3 8h10',
  close: 'm4 4 8 8M12 4l-8 8',
  fit: 'M2 3v10M14 3v10M5 8h6M6.5 6l-2 2 2 2M9.5 6l2 2-2 2',
  refresh: 'M13 8a5 5 0 1 1-1.7-3.8M12.5 1.8v3h-3',
  good: 'm3.5 8.5 3 3 6-7',
  warn: 'M8 3v6M8 12.4v.1',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  wait: 'M3 8h.1M8 8h.1M13 8h.1',
  unknown: 'M5.5 5.5a2.5 2.5 0 1 1 3.6 2.2Q8 8.3 8 9.5M8 12.6v.1',
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

/** Without `onClick` the button is disabled. It uses `aria-disabled`, so that it does not lose the focus. */
export function IconButton({ icon, label, onClick }: { icon: IconName; label: string; onClick?: () => void }): VNode {
  return (
    <button type="button" class="square" aria-label={label} title={label} aria-disabled={!onClick} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

export function Brand(): VNode {
  return (
    <span class="brand">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <rect width="24" height="24" rx="6" />
        <path d="M5 8h14M5 15q1.75-3 3.5 0t3.5 0 3.5 0 3.5 0" />
      </svg>
      <span>Tidemark</span>
    </span>
  );
}

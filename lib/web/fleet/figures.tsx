import type { ComponentChild, VNode } from 'preact';

/** Each figure is a label and its value. */
export function Figures({ figures }: { figures: readonly (readonly ComponentChild[])[] }): VNode {
  return (
    <dl class="figures">
      {figures.map(([label, value]) => (
        <div>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

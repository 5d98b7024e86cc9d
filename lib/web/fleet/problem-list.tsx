import type { VNode } from 'preact';
import { ShellCommand } from '../copy.tsx';
import { counted } from '../format.ts';
import { hashOf } from '../view.ts';
import { ObjectList } from './objects.tsx';
import { usePaged } from './pager.tsx';
import { ProblemAction } from './problem-action.tsx';
import { PROBLEM_KINDS, type FleetProblem } from './problem-kinds.ts';

const PROBLEMS_SHOWN = 5;
const OBJECTS_SHOWN = 3;

export function ProblemList({ title, problems }: { title: string; problems: FleetProblem[] }): VNode | null {
  const [shown, pager] = usePaged(title.toLowerCase(), problems, PROBLEMS_SHOWN);
  if (problems.length === 0) return null;
  return (
    <section aria-label={title}>
      <header>
        <h2>{title}</h2>
        {pager}
      </header>
      <ul class="problems card">
        {shown.map((problem) => (
          <Problem
            key={`${problem.kind} ${problem.command.join(' ')} ${problem.subject} ${problem.step}`}
            {...problem}
          />
        ))}
      </ul>
    </section>
  );
}

function Problem({ kind, subject, link, cause, step, command, objects, status, pause }: FleetProblem): VNode {
  const worst = objects?.worst.slice(0, OBJECTS_SHOWN) ?? [];
  const more = (objects?.count ?? 0) - worst.length;
  return (
    <li class="problem">
      <div class="what">
        <h3>
          {link ? <a href={hashOf(link)}>{subject}</a> : subject}{' '}
          <span class={`badge ${PROBLEM_KINDS[kind]}`}>{kind}</span>
        </h3>
        <p>{cause}</p>
      </div>
      <div class="step">
        <p>
          <strong>Next:</strong> {step}
        </p>
        <ShellCommand words={command} />
        <ProblemAction kind={kind} status={status} pause={pause} />
      </div>
      {objects && (
        <div class="evidence">
          <ObjectList objects={worst} valuesFrom={objects.isPartial ? undefined : objects.bundle} />
          {more > 0 && (
            <a class="more" href={hashOf({ view: 'fleet', bundle: objects.bundle })}>
              and {counted(more, 'more object')}
            </a>
          )}
        </div>
      )}
    </li>
  );
}

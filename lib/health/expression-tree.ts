// Checks a parsed CEL expression, and rewrites it so that its cost is counted as it runs.
import { isCelError, parse, plan, type CelEnv } from '@bufbuild/cel';

type ParsedCel = ReturnType<typeof parse>;
type CelNode = NonNullable<ParsedCel['expr']>;
type CelCall = Extract<CelNode['exprKind'], { case: 'callExpr' }>['value'];

/** These two functions give back their argument. A user cannot write a name with `@`. */
export const COST = '@cost';
export const NOT_EMPTY = '@not_empty';
export const MAX_LOOP_NESTING = 2;

/** The library evaluates these itself. They take constant time, and the logical ones must see errors unchanged. */
const CONTROL = ['_&&_', '_||_', '_?_:_', '_[_]', '@not_strictly_false'];
const MACROS = ['has', 'all', 'exists', 'exists_one', 'filter', 'map'];

export class ExpressionError extends Error {
  /** Where the mistake is, in characters from the start of the expression. */
  readonly offset: number;

  constructor(message: string, offset: number) {
    super(message);
    this.offset = offset;
  }
}

/** Changes the tree in place. */
export function prepareTree({ expr: root, sourceInfo }: ParsedCel, env: CelEnv): void {
  const refuse = (node: CelNode, why: string): ExpressionError =>
    new ExpressionError(why, sourceInfo?.positions[String(node.id)] ?? 0);

  function visit(node: CelNode | undefined, loops: number): void {
    if (node === undefined) return;
    allowHasOfVariable(node);
    const { case: kind, value } = node.exprKind;
    if (kind === 'selectExpr') visit(value.operand, loops);
    if (kind === 'listExpr') for (const element of value.elements) visit(element, loops);
    if (kind === 'structExpr') {
      if (value.messageName !== '') throw refuse(node, `has the unknown type ${value.messageName}`);
      for (const { keyKind, value: member } of value.entries) {
        if (keyKind.case === 'mapKey') visit(keyKind.value, loops);
        visit(member, loops);
      }
    }
    if (kind === 'callExpr') {
      const why = whyNotCallable(value, env);
      if (why !== undefined) throw refuse(node, why);
      const operands = value.target === undefined ? value.args : [value.target, ...value.args];
      for (const operand of operands) visit(operand, loops);
      if (CONTROL.includes(value.function)) return;
      // A loop's result so far is not counted again in each round.
      for (const operand of operands) if (identifierOf(operand) !== '@result') wrap(operand, COST);
    }
    if (kind === 'comprehensionExpr') {
      if (loops >= MAX_LOOP_NESTING) throw refuse(node, `nests loops more than ${MAX_LOOP_NESTING} deep`);
      const { iterRange, accuInit, loopStep, loopCondition } = value;
      const isAllOfFilter = constantOf(accuInit) === true && iterRange?.exprKind.case === 'comprehensionExpr';
      visit(iterRange, loops);
      visit(loopStep, loops + 1);
      if (loopCondition !== undefined) wrap(loopCondition, COST);
      // In CEL, `conditions.filter(c, c.type == "Ready").all(c, c.status == "True")` is true when there is no such
      // condition. That would pass a gate, or fail one, before the controller has said anything.
      if (isAllOfFilter) wrap(iterRange, NOT_EMPTY);
    }
  }

  if (root === undefined) throw new ExpressionError('is empty', 0);
  const mayBeBoolean = canBeBoolean(root, env);
  visit(root, 0);
  if (!mayBeBoolean) throw new ExpressionError('does not give true or false', 0);
}

function whyNotCallable({ function: name, target, args }: CelCall, env: CelEnv): string | undefined {
  if (CONTROL.includes(name)) return undefined;
  const overloads = [...(env.funcs.find(name) ?? [])];
  if (overloads.length === 0 && !MACROS.includes(name)) return `has the unknown function ${name}`;
  const fits = overloads.some(
    (overload) =>
      overload.arguments.length === args.length && (overload.target === undefined) === (target === undefined),
  );
  if (!fits) return `gives ${name} the wrong arguments`;
  if (name !== 'matches') return undefined;
  const pattern = constantOf(args.at(-1));
  if (typeof pattern !== 'string') return 'needs a quoted pattern for matches';
  const trial = plan(env, parse('"".matches(pattern)'))({ pattern });
  return isCelError(trial) ? `has a bad pattern (${trial.message.slice(0, 100)})` : undefined;
}

/** Fields have no declared types, so only literals and the results of functions are known beforehand. */
function canBeBoolean(node: CelNode | undefined, env: CelEnv): boolean {
  if (node === undefined) return false;
  const { case: kind, value } = node.exprKind;
  if (kind === 'constExpr') return typeof constantOf(node) === 'boolean';
  if (kind === 'comprehensionExpr') return value.accuInit?.exprKind.case !== 'listExpr';
  if (kind !== 'callExpr') return kind === 'identExpr' || kind === 'selectExpr';
  if (value.function === '_?_:_') return value.args.slice(1).every((branch) => canBeBoolean(branch, env));
  const overloads = [...(env.funcs.find(value.function) ?? [])];
  return overloads.length === 0 || overloads.some(({ result }) => ['bool', 'dyn'].includes(result.name));
}

/** CEL's `has` takes only a field of something, so `has(status)` becomes `has(self.status)`. */
function allowHasOfVariable(node: CelNode): void {
  const { case: kind, value } = node.exprKind;
  if (kind !== 'callExpr' || value.function !== 'has' || value.target !== undefined || value.args.length !== 1) return;
  const name = identifierOf(value.args[0]);
  if (name !== undefined) node.exprKind = parse(`has(self.${name})`).expr?.exprKind ?? node.exprKind;
}

function wrap(node: CelNode, name: string): void {
  node.exprKind = { case: 'callExpr', value: { $typeName: 'cel.expr.Expr.Call', function: name, args: [{ ...node }] } };
}

function identifierOf(node: CelNode | undefined): string | undefined {
  return node?.exprKind.case === 'identExpr' ? node.exprKind.value.name : undefined;
}

function constantOf(node: CelNode | undefined): unknown {
  return node?.exprKind.case === 'constExpr' ? node.exprKind.value.constantKind.value : undefined;
}

import { messageOf } from '../common/errors.ts';

/** Status shows a cause to every token that sees a bundle, and AWS's ARNs name the account and its roles. */
export function causeWithoutArns(error: unknown): string {
  return messageOf(error).replace(/arn:aws\S+/g, '(an ARN)');
}

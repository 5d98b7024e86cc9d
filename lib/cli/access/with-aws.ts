import { createToken } from '../../auth/tokens.ts';
import { addDeployedKey, tableOf } from '../../aws/administer.ts';
import { stackOutputs } from '../../aws/stack.ts';
import { validate } from '../../common/validate.ts';
import { TokenRequestSchema, type NewToken } from '../../contract/tokens.ts';

/**
 * Writes a token directly to the table. No further check is needed: anyone who can write the table has full control.
 */
export async function createWithAws(stack: string, request: object): Promise<NewToken & { endpoint: string }> {
  const checked = validate(TokenRequestSchema, request, 'the token');
  const outputs = await stackOutputs(stack);
  return { ...(await createToken(tableOf(outputs), checked, 'AWS credentials', Date.now())), endpoint: outputs.ApiUrl };
}

export async function rotateKey(stack: string): Promise<string> {
  return addDeployedKey(await stackOutputs(stack));
}

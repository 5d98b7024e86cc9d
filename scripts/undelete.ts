import { program } from 'commander';
import { CLIENT_SETTINGS } from '../lib/aws/deployed.ts';
import { s3Client } from '../lib/aws/s3.ts';
import { stackOutputs } from '../lib/aws/stack.ts';
import { parseRestoreTime, undelete } from '../lib/aws/undelete.ts';
import { messageOf } from '../lib/common/errors.ts';

await program
  .name('npm run undelete --')
  .description("bring back what was deleted from the stack's bucket since a time, with your AWS credentials")
  .argument('<time>', 'the time to which the table was restored, such as 2026-05-01T09:30:00Z')
  .option('--stack <name>', 'the CloudFormation stack', 'tidemark-prod')
  .action(async (time: string, { stack }: { stack: string }) => {
    const since = parseRestoreTime(time, Date.now());
    const { BucketName } = await stackOutputs(stack);
    if (BucketName === undefined) throw new Error(`the stack "${stack}" is of a release that has no bucket`);
    process.stdout.write(`undid ${await undelete(s3Client(CLIENT_SETTINGS), BucketName, since)} deletions\n`);
  })
  .parseAsync()
  .catch((error: unknown) => program.error(`error: ${messageOf(error)}`));

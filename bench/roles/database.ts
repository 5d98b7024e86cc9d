// dynalite on disk, in a process of its own.
import { startDatabase } from '../../lib/local/database.ts';

process.once('disconnect', () => process.exit());
process.once('message', (path: string) => {
  void startDatabase(path).then(({ port, accessKeyId, bucketPath }) =>
    process.send?.({ port, accessKeyId, bucketPath }),
  );
});

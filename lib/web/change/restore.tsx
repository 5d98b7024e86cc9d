import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { MINUTE } from '../../common/time.ts';
import type { ObjectChange, Restoration } from '../../contract/changes.ts';
import { listIn, textIn, type JsonObject } from '../../kube/json.ts';
import { isSecret } from '../../kube/resource.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { CopyButton, ShellCommand } from '../copy.tsx';
import { Empty } from '../states.tsx';
import type { ChangeAddress } from './address.ts';
import { kindOf } from './neighbours.ts';

interface RestoreProps {
  cluster: string;
  address: ChangeAddress;
  /** The object as it was deleted. */
  object: JsonObject;
  restoration: Restoration;
  /** The object's next change, if it has one. */
  next: ObjectChange | undefined;
}

function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type: 'application/yaml' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), MINUTE);
}

/**
 * A browser renames a download whose name is taken, and the command on screen would then create the earlier one. So each
 * deletion has a name of its own, as in `prod_shop_job_settle_1234.yaml`.
 */
function fileNameOf({ cluster, address: { namespace, name, version }, object }: RestoreProps): string {
  const words = [cluster, namespace, textIn(object, 'kind')?.toLowerCase(), name].filter(Boolean).join('_');
  return `${words.replace(/[^\w.-]/g, '_').slice(0, 200)}_${version}.yaml`;
}

function cautionsOf({ object, next }: RestoreProps): string[] {
  const owners = listIn(object, 'metadata', 'ownerReferences').map(
    (one) => `${textIn(one, 'kind')} ${textIn(one, 'name')}`,
  );
  const runs = ['batch/v1 Job', 'v1 Pod'].includes(`${textIn(object, 'apiVersion')} ${textIn(object, 'kind')}`);
  return [
    ...(next
      ? ['Another object has had this name since. While it exists, "kubectl create" fails and changes nothing.']
      : []),
    ...(runs ? [`Once restored, this ${textIn(object, 'kind')} will run again from the start.`] : []),
    ...(owners.length > 0
      ? [`The deleted object belonged to ${owners.join(' and ')}, and comes back with no owner.`]
      : []),
  ];
}

/** Offers the manifest that makes a deleted object again. */
export function Restore(props: RestoreProps): VNode {
  const {
    cluster,
    address,
    object,
    restoration: { manifest, at },
  } = props;
  const text = useMemo(() => manifest && printYaml(manifest), [manifest]);
  if (text === undefined) {
    return (
      <Empty title="It cannot be restored from history">
        {isSecret(object) ? "A Secret's values are never recorded." : 'Some of its values are redacted.'} Make it again
        from its source.
      </Empty>
    );
  }
  const { namespace, name } = address;
  const file = fileNameOf(props);
  const cautions = cautionsOf(props);
  return (
    <>
      {cautions.length > 0 && <p class="notice">{cautions.join(' ')}</p>}
      <div class="actions">
        <button class="primary" onClick={() => download(file, text)}>
          Download
        </button>
        <CopyButton key={file} label="Copy manifest" text={() => text} />
      </div>
      <p>
        Then, with kubectl pointed at <strong>{cluster}</strong>:
      </p>
      {/* Unlike `apply`, `create` cannot overwrite an object that has taken the name since. */}
      <ShellCommand words={['kubectl', 'create', '-f', file]} />
      <h3>Manifest</h3>
      <pre class="code manifest">{text}</pre>
      {at !== undefined && (
        <>
          <h3>The same from a terminal</h3>
          <ShellCommand
            words={[
              'tidemark',
              'export',
              `${kindOf(address)}/${name}`,
              ...(namespace ? ['-n', namespace] : []),
              '--cluster',
              cluster,
              '--at',
              at,
            ]}
          />
        </>
      )}
    </>
  );
}

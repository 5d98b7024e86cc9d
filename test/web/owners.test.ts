// The page beside a real controller manager: restoring what was deleted, and folding what controllers do.
import { readFileSync } from 'node:fs';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { clusterWithControllers, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';
import { startUi, type Ui } from '../support/ui.ts';
import { button, expectAccessible, expectFitsPhone, expectText, openTab, startBrowser } from './browser.ts';

let browser: Browser;
let cluster: TestCluster;
let tidemark: TestTidemark;
let ui: Ui;

beforeAll(async () => {
  [browser, cluster] = await Promise.all([startBrowser(), clusterWithControllers()]);
  const include = ['cm', 'svc', 'jobs', 'deploy', 'rs', 'pods'];
  tidemark = await startTidemark({ clusters: { prod: cluster }, selection: { include } });
  ui = await startUi(tidemark.config);
});
afterAll(async () => {
  await Promise.all([browser?.close(), ui?.stop()]);
  await tidemark?.stop();
});

const mark = (page: Page, name: RegExp) => page.getByRole('gridcell', { name });

async function inNamespace() {
  const namespace = await cluster.namespace();
  const kubectl = async (args: string, input?: string) => {
    const { code, stdout, stderr } = await cluster.kubectl(['-n', namespace, ...args.split(' ')], { input });
    if (code !== 0) throw new Error(`kubectl ${args}: ${stderr}`);
    return stdout;
  };
  const recorded = (kind: string, action: string, count: number) =>
    eventually(async () => {
      const query = `since=2020-01-01T00:00:00Z&namespace=${namespace}&kind=${kind}`;
      const { body } = await tidemark.request('GET', `/v1/clusters/prod/changes?${query}`);
      expect(body.items.filter((item) => item.action === action)).toHaveLength(count);
    });
  return { namespace, kubectl, recorded };
}

test("a deleted Job, Service and owned ConfigMap come back from the page's manifests, and stay", async () => {
  const { namespace, kubectl, recorded } = await inNamespace();
  const maps = `/api/v1/namespaces/${namespace}/configmaps`;
  const uid = await kubectl('create job settle --image=busybox -o jsonpath={.metadata.uid}');
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'settle', uid, controller: true }];
  await cluster.ok('POST', maps, { metadata: { name: 'rates', ownerReferences }, data: { eur: '1.10' } });
  const ip = await kubectl('create service nodeport front --tcp=80:8080 -o jsonpath={.spec.clusterIP}');
  await kubectl('wait job/settle --for=condition=Complete --timeout=90s');
  await kubectl('delete job/settle svc/front');
  await recorded('job,svc,cm', 'deleted', 3);
  await kubectl(`create service clusterip squatter --tcp=80 --clusterip=${ip}`);

  const page = await openTab(browser, `${ui.link}&view=timeline&since=15m&namespace=${namespace}&kind=job,svc,cm`);
  await mark(page, /^Deleted: Job/).click();
  await button(page, 'Restore').click();
  await expectText(page, '.panel .body').toContain('will run again');
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
  const file = download.suggestedFilename();
  expect(file).toMatch(new RegExp(`^prod_${namespace}_job_settle_\\d+\\.yaml$`));
  await expectText(page, '.command code').toContain(`kubectl create -f ${file}`);
  await kubectl(`create -f ${await download.path()}`);
  const [, command] = /^tidemark (export .*)$/m.exec(await page.locator('.panel .body').innerText())!;
  expect((await tidemark.cli(command!.split(' '))).stdout).toBe(readFileSync(await download.path(), 'utf8'));

  for (const [object, text] of [
    [/^Deleted: Service/, 'name: front'],
    [/^Deleted: ConfigMap/, 'name: rates'],
  ] as const) {
    await mark(page, object).last().click();
    await expectText(page, '.manifest').toContain(text);
    await button(page, 'Copy manifest').click();
    await expect.poll(() => page.evaluate('navigator.clipboard.readText()')).toContain(text);
    await kubectl('create -f -', await page.evaluate<string>('navigator.clipboard.readText()'));
  }
  await expectAccessible(page);
  await expectFitsPhone(page);

  // Once the garbage collector has taken a later ConfigMap with the old owner, it has seen the restored one too.
  await cluster.ok('POST', maps, { metadata: { name: 'orphan', ownerReferences } });
  await eventually(async () => expect((await cluster.request('GET', `${maps}/orphan`)).status).toBe(404));
  await kubectl('wait job/settle --for=condition=Complete --timeout=90s');
  expect(await kubectl('get job/settle svc/front cm/rates -o jsonpath={.items[*].metadata.name},{..data.eur}')).toBe(
    'settle front rates,1.10',
  );
}, 240_000);

test("controllers' changes are folded under their owner, and a person's are not", async () => {
  const { namespace, kubectl, recorded } = await inNamespace();
  await kubectl('create deployment web --image=nginx --replicas=2');
  await recorded('pods', 'created', 2);
  const page = await openTab(browser, `${ui.link}&view=timeline&since=15m&namespace=${namespace}&name=web`);
  await expectText(page, '.row .kind').toBe('Deployment');
  await page.getByRole('grid').press('f');
  await expectText(page, '.row .kind').toBe('Deployment\nReplicaSet\nPod\nPod');
  await expectAccessible(page);
  for (const key of ['End', 'Enter']) await page.keyboard.press(key);
  await expectText(page, '.facts').toContain(`A controller did this for Deployment ${namespace}/web`);
  await page.getByRole('button', { name: /3 objects under Deployment/ }).click();
  await expectText(page, '.row .kind').toBe('Deployment');

  await kubectl('annotate rs --all note=mine');
  await eventually(async () => {
    await button(page, 'Refresh').click();
    await mark(page, /^Changed: ReplicaSet.*kubectl-annotate/).waitFor({ timeout: 1000 });
  });
  await expectText(page, '.row .kind').toBe('Deployment\nReplicaSet');
});

import { eksLogGroup } from '../../audit/eks-names.ts';
import { WRITE_VERBS } from '../../audit/policy.ts';
import { StatusError } from '../../common/errors.ts';
import type { AuditSource } from '../../contract/clusters.ts';
import { sh, type SetupStep } from './steps.ts';

const LOGGING = '{"clusterLogging":[{"types":["audit"],"enabled":true}]}';

// The function drops these too. Leaving them out here saves its invocations, since Leases are most of all writes.
const VERBS = WRITE_VERBS.map((verb) => `$.verb = "${verb}"`).join(' || ');
const PATTERN = `{ (${VERBS}) && $.stage = "ResponseComplete" && $.objectRef.resource != "leases" }`;

export function eksAuditSteps({ cluster: name, eks: cluster }: AuditSource, stack: string): SetupStep[] {
  if (cluster === undefined) {
    throw new StatusError(`"${name}" was not added with --eks, and is not the name or ARN of an EKS cluster either`);
  }
  const region = cluster.region === undefined ? '' : sh` --region ${cluster.region}`;
  const query = "Stacks[0].Outputs[?OutputKey=='AuditFunctionArn'].OutputValue";
  return [
    {
      title: `Deploy the stack with its audit function. It must be in the account and region of the EKS cluster ${cluster.name}`,
      commands: ["# In serverless.yml, under params, set eksAudit: 'true'", 'npm run deploy'],
    },
    {
      title:
        "Turn on the cluster's audit log, and wait until its log group exists. CloudWatch charges for all of that log",
      commands: [sh`aws eks update-cluster-config --name ${cluster.name} --logging ${LOGGING}` + region],
    },
    {
      title: 'Subscribe the function to the writes in it. A log group can have two subscriptions',
      commands: [
        `FUNCTION=$(${sh`aws cloudformation describe-stacks --stack-name ${stack} --query ${query} --output text`}${region})`,
        sh`aws logs put-subscription-filter --log-group-name ${eksLogGroup(cluster.name)} --filter-name ${stack} --filter-pattern ${PATTERN}` +
          ` --destination-arn "\${FUNCTION:?}"${region}`,
      ],
    },
  ];
}

service: tidemark
configValidationMode: error

# Settings, explained in docs/deploying.md. Keep a stage's own under its name, beside `default`.
params:
  default:
    alarmEmail: ''
    subnets: ''
    securityGroups: ''
    apiConcurrency: ''
    eksAudit: 'false'

provider:
  name: aws
  runtime: nodejs24.x
  architecture: arm64
  stage: prod
  region: ${env:AWS_REGION, 'us-east-1'}
  versionFunctions: false
  logRetentionInDays: 30
  memorySize: 1024
  deploymentBucket:
    blockPublicAccess: true
  environment:
    TIDEMARK_STACK: !Ref AWS::StackName
    TIDEMARK_TABLE: !Ref Table
    TIDEMARK_BUCKET: !Ref Bucket

package:
  individually: true
  excludeDevDependencies: false
  patterns: ['!**']

# Each queue's visibility timeout in infra/queues.yml is six times its function's timeout.
# Concurrency is capped at the queues, since a new account's quota is too small to reserve any.
# Roles are named through !Sub: for a plain name, osls adds a DependsOn that cfn-lint finds redundant.
functions:
  ingest:
    handler: build/ingest/index.handler
    package: { patterns: [build/ingest/**] }
    role: !Sub ${IngestRole.Arn}
    timeout: 30
    environment:
      TIDEMARK_COMPACT_QUEUE: !Ref CompactQueue
      TIDEMARK_RECONCILE_QUEUE: !Ref ReconcileQueue
      TIDEMARK_REPAIR_QUEUE: !Ref RepairQueue
    events:
      # No batching window: with any, a quiet queue can wait 20 seconds.
      - sqs:
          arn: !GetAtt IngestQueue.Arn
          batchSize: 10
          maximumConcurrency: 10
          functionResponseType: ReportBatchItemFailures

  compact:
    handler: build/compact/index.handler
    package: { patterns: [build/compact/**] }
    role: !Sub ${CompactRole.Arn}
    timeout: 300
    events:
      - sqs:
          arn: !GetAtt CompactQueue.Arn
          batchSize: 1
          maximumConcurrency: 2
          functionResponseType: ReportBatchItemFailures

  reconcile:
    handler: build/reconcile/index.handler
    package: { patterns: [build/reconcile/**] }
    role: !Sub ${ReconcileRole.Arn}
    timeout: 120
    # A large bundle's check queues its own continuation, further on each time. Lambda would cut that off at 16 hops.
    recursiveLoop: Allow
    environment:
      TIDEMARK_KEYS: !Ref Keys
      TIDEMARK_NOTIFY_QUEUE: !Ref NotifyQueue
      TIDEMARK_RECONCILE_QUEUE: !Ref ReconcileQueue
      TIDEMARK_RELAY_SECRET: !Ref RelaySecret
    events:
      - sqs:
          arn: !GetAtt ReconcileQueue.Arn
          batchSize: 1
          maximumConcurrency: 20
          functionResponseType: ReportBatchItemFailures
      - sqs:
          arn: !GetAtt RepairQueue.Arn
          batchSize: 1
          maximumConcurrency: 10
          functionResponseType: ReportBatchItemFailures

  sync:
    handler: build/sync/index.handler
    package: { patterns: [build/sync/**] }
    role: !Sub ${SyncRole.Arn}
    timeout: 90
    # The next minute's tick does whatever a failed one left.
    maximumRetryAttempts: 0
    maximumEventAge: 60
    environment:
      TIDEMARK_COMPACT_QUEUE: !Ref CompactQueue
      TIDEMARK_NOTIFY_QUEUE: !Ref NotifyQueue
      TIDEMARK_RECONCILE_QUEUE: !Ref ReconcileQueue
      TIDEMARK_RELAY_SECRET: !Ref RelaySecret
      TIDEMARK_SYNC_QUEUE: !Ref SyncQueue
    events:
      # Status counts on this period: see SYNC_EVERY in lib/aws/deployed.ts.
      - schedule: rate(1 minute)
      - sqs:
          arn: !GetAtt SyncQueue.Arn
          batchSize: 1
          maximumConcurrency: 10
          functionResponseType: ReportBatchItemFailures

  notify:
    handler: build/notify/index.handler
    package: { patterns: [build/notify/**] }
    role: !Sub ${NotifyRole.Arn}
    timeout: 60
    # A survey follows each hop of a long check, and Lambda would cut it off with the seventeenth.
    recursiveLoop: Allow
    environment:
      TIDEMARK_BUS: !GetAtt Bus.Arn
      TIDEMARK_KEYS: !Ref Keys
      TIDEMARK_NOTIFY_QUEUE: !Ref NotifyQueue
    events:
      # More than MAX_RECEIVERS in lib/service/receivers.ts, each of which can hold one worker.
      - sqs:
          arn: !GetAtt NotifyQueue.Arn
          batchSize: 1
          maximumConcurrency: 25
          functionResponseType: ReportBatchItemFailures

  api:
    handler: build/api/index.handler
    package: { patterns: [build/api/**] }
    role: !Sub ${ApiRole.Arn}
    timeout: 900
    environment:
      TIDEMARK_BUS: !GetAtt Bus.Arn
      TIDEMARK_FORWARDER_ROLE: !GetAtt ForwarderRole.Arn
      TIDEMARK_COMPACT_QUEUE: !Ref CompactQueue
      TIDEMARK_KEYS: !Ref Keys
      TIDEMARK_NOTIFY_QUEUE: !Ref NotifyQueue
      TIDEMARK_RECONCILE_QUEUE: !Ref ReconcileQueue
      TIDEMARK_RELAY_SECRET: !Ref RelaySecret
      TIDEMARK_SYNC_QUEUE: !Ref SyncQueue
    # kubectl cannot sign for IAM, so the URL is public and the function checks a bearer token.
    url: { invokeMode: RESPONSE_STREAM }

  # `tidemark cluster audit --eks` prints how to subscribe it to a cluster's log.
  audit:
    condition: HasEksAudit
    handler: build/audit/index.handler
    package: { patterns: [build/audit/**] }
    role: !Sub ${AuditRole.Arn}
    timeout: 60
    memorySize: 512

resources:
  - ${file(infra/settings.yml)}
  - ${file(infra/store.yml)}
  - ${file(infra/bus.yml)}
  - ${file(infra/queues.yml)}
  - ${file(infra/roles.yml)}
  - ${file(infra/audit.yml)}
  - ${file(infra/alarms.yml)}
  - ${file(infra/dashboard.yml)}
  - ${file(infra/outputs.yml)}

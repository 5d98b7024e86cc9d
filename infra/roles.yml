# Every function reads the table and the bucket, and writes only its own partitions and prefixes, which docs/architecture.md lists.
# `blob#*#??????#*` is a stream's blobs: no other owner has an epoch in its name.
Resources:
  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: &lambdaMayAssume
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Effect: Allow
                Action: &log [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogGroup.Arn
              - Effect: Allow
                Action: &consume [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt IngestQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CompactQueue.Arn, !GetAtt ReconcileQueue.Arn, !GetAtt RepairQueue.Arn]
              - &readTable
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              # Without ListBucket, S3 would report a missing object as forbidden.
              - &readBucket
                Effect: Allow
                Action: [s3:GetObject, s3:ListBucket]
                Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/batches/*', !Sub '${Bucket.Arn}/packs/*']
              - Sid: StoreBatches
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${Bucket.Arn}/batches/*
              - &answerProbes
                Sid: AnswerProbes
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [probes]
              - Sid: RecordHistory
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition: &history
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      - streams#*
                      - heads#*
                      - shapes#*
                      - pulses#*
                      - log#*
                      - snapshots#*
                      - pending#*
                      - trails#*
                      - away#*
                      - blob#*#??????#*

  CompactRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambdaMayAssume
      Policies:
        - PolicyName: compact
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - { Effect: Allow, Action: *log, Resource: !GetAtt CompactLogGroup.Arn }
              - { Effect: Allow, Action: *consume, Resource: !GetAtt CompactQueue.Arn }
              - *readTable
              - *readBucket
              - *answerProbes
              - Sid: KeepHistory
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt Table.Arn
                Condition: *history
              - Sid: StorePacks
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${Bucket.Arn}/packs/*
              # This only hides an object. No function may delete a version, so a restore always finds it.
              - Sid: ExpireObjects
                Effect: Allow
                Action: s3:DeleteObject
                Resource: [!Sub '${Bucket.Arn}/batches/*', !Sub '${Bucket.Arn}/packs/*']
              - Sid: DeleteClustersAndEpochs
                Effect: Allow
                Action: dynamodb:DeleteItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [clusters, epochs#*]
              - Sid: ForgetPurgesOfRemovedCluster
                Effect: Allow
                Action: dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [purges#*]
              - &forgetCluster
                Sid: ForgetRemovedCluster
                Effect: Allow
                Action: dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      - objects#*
                      - members#*
                      - placements#*
                      - repairs#*
                      - told#*
                      - audit#*
                      - jobs#*
                      - relay#*
                      - pauses
                      - stamps#*
                      - blob#memory#*
                      - blob#jobs#*

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambdaMayAssume
      ManagedPolicyArns: &vpcAccess !If [InVpc, [!Ref VpcAccess], !Ref AWS::NoValue]
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - { Effect: Allow, Action: *log, Resource: !GetAtt ReconcileLogGroup.Arn }
              - { Effect: Allow, Action: *consume, Resource: [!GetAtt ReconcileQueue.Arn, !GetAtt RepairQueue.Arn] }
              - { Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt ReconcileQueue.Arn }
              - &queueNotify { Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt NotifyQueue.Arn }
              - &readKeys { Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref Keys }
              - &readClusterCredentials
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/clusters/*
              - &readRelaySecret { Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref RelaySecret }
              # `api` makes these queues, one for each relayed cluster. lib/aws/relay-names.ts names them.
              - &announceRequests
                Effect: Allow
                Action: sqs:SendMessage
                Resource: &relayQueues !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}_relay_*
              - &relayRequests
                Sid: RelayRequests
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt Table.Arn
                Condition: &relayed
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [relay#*]
              - *readTable
              - *readBucket
              - *answerProbes
              - Sid: KeepRecords
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      [objects#*, members#*, placements#*, repairs#*, jobs#*, blob#memory#*, blob#jobs#*]
              - Sid: PostNotices
                Effect: Allow
                Action: dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [notices#*]
              - Sid: MarkManagedResources
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [clusters]
              # A rollout is stored in its bundle's item, and a rollback after a failure is a new revision.
              - Sid: AdvanceRollouts
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [bundles, revisions#*]

  SyncRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambdaMayAssume
      ManagedPolicyArns: *vpcAccess
      Policies:
        - PolicyName: sync
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - { Effect: Allow, Action: *log, Resource: !GetAtt SyncLogGroup.Arn }
              - { Effect: Allow, Action: *consume, Resource: !GetAtt SyncQueue.Arn }
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CompactQueue.Arn, !GetAtt ReconcileQueue.Arn, !GetAtt SyncQueue.Arn]
              - *queueNotify
              - *readClusterCredentials
              - *readRelaySecret
              - *announceRequests
              - *relayRequests
              - *readTable
              - *readBucket
              - *answerProbes
              - Sid: NoteStampsAndExpireEpochs
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [stamps#*, epochs#*]
              - Sid: Sweep
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [jobs#*, repairs#*, audit#*, uploads, revisions#*, blob#jobs#*, blob#bundle#*]

  NotifyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambdaMayAssume
      Policies:
        - PolicyName: notify
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - { Effect: Allow, Action: *log, Resource: !GetAtt NotifyLogGroup.Arn }
              - { Effect: Allow, Action: *consume, Resource: !GetAtt NotifyQueue.Arn }
              - *queueNotify
              - *readKeys
              - *readTable
              - *readBucket
              - *answerProbes
              - Sid: KeepNotices
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [notices#*, told#*]
              - Sid: PublishNotifications
                Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn
                Condition:
                  StringEquals: { events:source: tidemark.notifications }

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambdaMayAssume
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - { Effect: Allow, Action: *log, Resource: !GetAtt ApiLogGroup.Arn }
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt CompactQueue.Arn, !GetAtt ReconcileQueue.Arn, !GetAtt SyncQueue.Arn]
              - *queueNotify
              - *readKeys
              - *readTable
              - *readBucket
              - Sid: KeepDesiredState
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      - tokens
                      - trust
                      - receivers
                      - notices#*
                      - clusters
                      - epochs#*
                      - bundles
                      - revisions#*
                      - uploads
                      - pauses
                      - stamps#*
                      - jobs#*
                      - blob#jobs#*
                      - blob#bundle#*
                      - probes
              # The same right stores the webhook's audit events.
              - *forgetCluster
              # A purge is stored, and takes its values out of the object's record.
              - Sid: Purge
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [purges#*, objects#*, blob#memory#*]
              # This one attribute is all that `api` may write of history.
              - Sid: MarkPurged
                Effect: Allow
                Action: dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [heads#*]
                    dynamodb:Attributes: [pk, sk, purged]
              - *readRelaySecret
              - { Effect: Allow, Action: [sqs:CreateQueue, sqs:DeleteQueue], Resource: *relayQueues }
              - Sid: ClaimAndAnswerRequests
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
                Condition: *relayed
              # No cluster can have this source, so `api`'s own role cannot write history through the bus.
              - Sid: SendProbes
                Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn
                Condition:
                  StringEquals: { events:source: tidemark.cluster/-doctor }
              - { Effect: Allow, Action: events:DescribeEventBus, Resource: !GetAtt Bus.Arn }

  # What any forwarder may do with the credentials that it gets for its token. `api` narrows each session to one
  # cluster: see lib/aws/forwarder-credentials.ts.
  ForwarderRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { AWS: !GetAtt ApiRole.Arn }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: forwarder
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn
                Condition:
                  StringLike: { events:source: tidemark.cluster/* }
              - { Effect: Allow, Action: [sqs:ReceiveMessage, sqs:DeleteMessage], Resource: *relayQueues }

  # Within ApiRole, this would make the two roles depend on each other.
  ApiMayAssumeForwarder:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref ApiRole
      PolicyName: assume-forwarder
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Action: sts:AssumeRole, Resource: !GetAtt ForwarderRole.Arn }

  # Lambda makes the network interfaces with the function's role. The function's own code may not.
  VpcAccess:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action: &interfaces
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: '*'
          - Effect: Deny
            Action: *interfaces
            Resource: '*'
            Condition:
              ArnLike: { lambda:SourceFunctionArn: 'arn:*:lambda:*:*:function:*' }

Resources:
  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub ${AWS::StackName}-alarms

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  SilentForwarderAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &alarm
      AlarmDescription:
        A cluster's heartbeats have stopped, so its history is not recorded. Run "tidemark cluster list".
      MetricName: SilentForwarders
      Namespace: Tidemark
      Dimensions: [{ Name: service, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  WatermarkLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: A resource's history is more than five minutes behind its cluster. Run "tidemark cluster list".
      MetricName: WatermarkLag
      Threshold: 300

  FailedObjectsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: A cluster keeps refusing an object of a bundle. Run "tidemark status".
      MetricName: FailedObjects
      EvaluationPeriods: 3

  ContestedObjectsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: Another writer keeps undoing Tidemark's repairs. Run "tidemark status".
      MetricName: ContestedObjects

  FailedRolloutsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: A rollout has failed. Run "tidemark status".
      MetricName: FailedRollouts
      EvaluationPeriods: 1

  UnreachableClusterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: A cluster that has bundles cannot be worked on. Run "tidemark status".
      MetricName: UnreachableClusters
      EvaluationPeriods: 3

  FailedDeliveriesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: A receiver keeps failing to take its notifications. Run "tidemark notify list".
      MetricName: FailedDeliveries
      Period: 600

  # Every metric above comes from work that sync starts, so they all fall silent with it.
  SyncErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *alarm
      AlarmDescription: The sync function keeps failing, and the other alarms may be blind. Read its log.
      MetricName: Errors
      Namespace: AWS/Lambda
      Dimensions: [{ Name: FunctionName, Value: !Ref SyncLambdaFunction }]
      Statistic: Sum

  RuleDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &deadLetters
      <<: *alarm
      AlarmDescription: Messages were given up on. Mend the cause, and then see "Redrive" in docs/deploying.md.
      MetricName: ApproximateNumberOfMessagesVisible
      Namespace: AWS/SQS
      Dimensions: [{ Name: QueueName, Value: !GetAtt RuleDeadLetters.QueueName }]
      EvaluationPeriods: 1
      # SQS stops reporting on a queue that nobody touches, which must not clear the alarm.
      TreatMissingData: ignore

  IngestDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *deadLetters
      Dimensions: [{ Name: QueueName, Value: !GetAtt IngestDeadLetters.QueueName }]

  CompactDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *deadLetters
      Dimensions: [{ Name: QueueName, Value: !GetAtt CompactDeadLetters.QueueName }]

  ReconcileDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *deadLetters
      Dimensions: [{ Name: QueueName, Value: !GetAtt ReconcileDeadLetters.QueueName }]

  RepairDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *deadLetters
      Dimensions: [{ Name: QueueName, Value: !GetAtt RepairDeadLetters.QueueName }]

  SyncDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *deadLetters
      Dimensions: [{ Name: QueueName, Value: !GetAtt SyncDeadLetters.QueueName }]

  NotifyDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *deadLetters
      Dimensions: [{ Name: QueueName, Value: !GetAtt NotifyDeadLetters.QueueName }]

  # A function that is throttled, stuck or not fed reports nothing itself, so SQS has to.
  IngestAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: &age
      <<: *alarm
      AlarmDescription: Messages are waiting in this queue. Read its function's log, and look for throttling.
      MetricName: ApproximateAgeOfOldestMessage
      Namespace: AWS/SQS
      Dimensions: [{ Name: QueueName, Value: !GetAtt IngestQueue.QueueName }]
      EvaluationPeriods: 1
      Threshold: 300

  CompactAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *age
      Dimensions: [{ Name: QueueName, Value: !GetAtt CompactQueue.QueueName }]
      # One compaction may take five minutes, and others wait for it.
      Threshold: 3600

  ReconcileAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *age
      Dimensions: [{ Name: QueueName, Value: !GetAtt ReconcileQueue.QueueName }]

  RepairAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *age
      Dimensions: [{ Name: QueueName, Value: !GetAtt RepairQueue.QueueName }]

  SyncAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *age
      Dimensions: [{ Name: QueueName, Value: !GetAtt SyncQueue.QueueName }]

  NotifyAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      <<: *age
      Dimensions: [{ Name: QueueName, Value: !GetAtt NotifyQueue.QueueName }]

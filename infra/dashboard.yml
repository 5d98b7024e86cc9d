Resources:
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are global, and a stack's name is not.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Watermark lag, in seconds", "stat": "Maximum", "region": "${AWS::Region}", "metrics": [
              ["Tidemark", "WatermarkLag", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Clusters and objects in trouble", "stat": "Maximum", "region": "${AWS::Region}", "metrics": [
              ["Tidemark", "SilentForwarders", "service", "${AWS::StackName}"],
              ["Tidemark", "UnreachableClusters", "service", "${AWS::StackName}"],
              ["Tidemark", "FailedRollouts", "service", "${AWS::StackName}"],
              ["Tidemark", "FailedDeliveries", "service", "${AWS::StackName}"],
              ["Tidemark", "FailedObjects", "service", "${AWS::StackName}"],
              ["Tidemark", "ContestedObjects", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Oldest message, in seconds", "stat": "Maximum", "region": "${AWS::Region}", "metrics": [
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${IngestQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${CompactQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${ReconcileQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${RepairQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${SyncQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${NotifyQueue.QueueName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Dead letters", "stat": "Maximum", "region": "${AWS::Region}", "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RuleDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${IngestDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${CompactDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ReconcileDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RepairDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${SyncDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${NotifyDeadLetters.QueueName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Invocations", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["AWS/Lambda", "Invocations", "FunctionName", "${IngestLambdaFunction}"],
              ["AWS/Lambda", "Invocations", "FunctionName", "${CompactLambdaFunction}"],
              ["AWS/Lambda", "Invocations", "FunctionName", "${ReconcileLambdaFunction}"],
              ["AWS/Lambda", "Invocations", "FunctionName", "${SyncLambdaFunction}"],
              ["AWS/Lambda", "Invocations", "FunctionName", "${NotifyLambdaFunction}"],
              ["AWS/Lambda", "Invocations", "FunctionName", "${ApiLambdaFunction}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Errors and throttles", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${IngestLambdaFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${CompactLambdaFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ReconcileLambdaFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${SyncLambdaFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${NotifyLambdaFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ApiLambdaFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${IngestLambdaFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${CompactLambdaFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ReconcileLambdaFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${SyncLambdaFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${NotifyLambdaFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ApiLambdaFunction}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Duration, in milliseconds", "stat": "p99", "region": "${AWS::Region}", "metrics": [
              ["AWS/Lambda", "Duration", "FunctionName", "${IngestLambdaFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${CompactLambdaFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${ReconcileLambdaFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${SyncLambdaFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${NotifyLambdaFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${ApiLambdaFunction}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Table units and throttles", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${Table}"],
              ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${Table}"],
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${Table}"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${Table}"]]}}
        ]}

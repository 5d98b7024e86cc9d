# The command reads these through lib/aws/stack.ts.
Outputs:
  ApiUrl:
    Value: !GetAtt ApiLambdaFunctionUrl.FunctionUrl
  TableName:
    Value: !Ref Table
  BucketName:
    Value: !Ref Bucket
  BusArn:
    Value: !GetAtt Bus.Arn
  KeysSecretArn:
    Value: !Ref Keys
  ClusterSecretPrefix:
    Value: !Sub ${AWS::StackName}/clusters/
  ReconcileRoleArn:
    Value: !GetAtt ReconcileRole.Arn
  SyncRoleArn:
    Value: !GetAtt SyncRole.Arn

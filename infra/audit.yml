# What the `audit` function needs. None of it is made unless `eksAudit` is 'true'.
Resources:
  AuditRole:
    Type: AWS::IAM::Role
    Condition: HasEksAudit
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        - PolicyName: audit
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AuditLogGroup.Arn
              - Sid: FindCluster
                Effect: Allow
                Action: dynamodb:Query
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [clusters]
              - Sid: StoreAuditEvents
                Effect: Allow
                Action: dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [audit#*]

  # The function believes the log group that a delivery names, so only CloudWatch may send one.
  AuditPermission:
    Type: AWS::Lambda::Permission
    Condition: HasEksAudit
    Properties:
      FunctionName: !GetAtt AuditLambdaFunction.Arn
      Action: lambda:InvokeFunction
      Principal: logs.amazonaws.com
      SourceAccount: !Ref AWS::AccountId
      SourceArn: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/eks/*/cluster:*

Outputs:
  AuditFunctionArn:
    Condition: HasEksAudit
    Value: !GetAtt AuditLambdaFunction.Arn

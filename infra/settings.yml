Parameters:
  AlarmEmail:
    Type: String
    Default: ${param:alarmEmail, ''}
  Subnets:
    Type: CommaDelimitedList
    Default: ${param:subnets, ''}
  SecurityGroups:
    Type: CommaDelimitedList
    Default: ${param:securityGroups, ''}
  ApiConcurrency:
    Type: String
    Default: ${param:apiConcurrency, ''}
    AllowedPattern: '^([1-9][0-9]*)?$'
  EksAudit:
    Type: String
    Default: ${param:eksAudit, 'false'}
    AllowedValues: ['true', 'false']

Conditions:
  HasEksAudit: !Equals [!Ref EksAudit, 'true']
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, '']]
  HasApiConcurrency: !Not [!Equals [!Ref ApiConcurrency, '']]
  # Either, so that Lambda refuses half a setting rather than the stack ignoring it.
  InVpc: !Or
    - !Not [!Equals [!Join ['', !Ref Subnets], '']]
    - !Not [!Equals [!Join ['', !Ref SecurityGroups], '']]

extensions:
  ReconcileLambdaFunction: &inVpc
    Properties:
      VpcConfig: !If
        - InVpc
        - SubnetIds: !Ref Subnets
          SecurityGroupIds: !Ref SecurityGroups
        - !Ref AWS::NoValue
  SyncLambdaFunction: *inVpc
  ApiLambdaFunction:
    Properties:
      ReservedConcurrentExecutions: !If [HasApiConcurrency, !Ref ApiConcurrency, !Ref AWS::NoValue]

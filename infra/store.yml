Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: true
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  # Items of the table point to its objects, so it stays as long as the table.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 }
      OwnershipControls:
        Rules: [{ ObjectOwnership: BucketOwnerEnforced }]
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }
      # The table can be restored to any time in the last 35 days, and then needs the objects that were deleted since.
      # Nothing here expires a current object: only Tidemark's retention knows which are still needed.
      VersioningConfiguration: { Status: Enabled }
      LifecycleConfiguration:
        Rules:
          - Id: ForgetDeletedObjects
            Status: Enabled
            NoncurrentVersionExpiration: { NoncurrentDays: 35 }
            ExpiredObjectDeleteMarker: true

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: '*'
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            Condition:
              Bool: { aws:SecureTransport: 'false' }

  # The table's desired Secrets cannot be read without it, so it stays as long as the table.
  Keys:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub 'The keys that seal desired Secrets in the table of ${AWS::StackName}'
      # Never change this: CloudFormation would generate the secret again, in place of the keys.
      GenerateSecretString:
        SecretStringTemplate: '{}'
        GenerateStringKey: k1
        PasswordLength: 64
        ExcludePunctuation: true

  # Each relayed cluster's key is derived from this. It is apart from Keys, which `sync` must not read. It seals only
  # requests that are under way, so it goes with the stack.
  RelaySecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: !Sub 'The secret that seals the relayed requests of ${AWS::StackName}'
      GenerateSecretString:
        PasswordLength: 64
        ExcludePunctuation: true

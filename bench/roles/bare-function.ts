// The smallest function that uses middy and DynamoDB. Import times are compared with it.
import { DynamoDBClient, GetItemCommand } from '@aws-sdk/client-dynamodb';
import middy from '@middy/core';

const client = new DynamoDBClient();

export const handler = middy().handler(() => client.send(new GetItemCommand({ TableName: 'bench', Key: {} })));

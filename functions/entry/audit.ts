import { deployedServices, setting } from '../../lib/aws/deployed.ts';
import { auditHandler } from '../audit.ts';

const services = deployedServices();

export const handler = auditHandler(services, setting('AWS_REGION')).before(services.noteRequest);

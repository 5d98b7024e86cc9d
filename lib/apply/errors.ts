import { statusMessage, type KubeReply } from '../kube/client.ts';
import { getIn, listIn, parseJson, textIn, type Json, type JsonObject } from '../kube/json.ts';
import type { Redactor } from '../kube/redactor.ts';
import { isSensitive } from '../kube/sensitive.ts';
import type { Cause } from '../patch/conflicts.ts';
import { isImmutableChange } from './immutable.ts';

/** What is known of a refusal that came from the API server itself. */
interface RejectionFacts {
  /** The `reason` of its Status, such as `AlreadyExists`. */
  reason?: string | undefined;
  missingNamespace?: boolean;
  /** A webhook or an admission policy refused, and not the kind's own validation. */
  denied?: boolean;
  /** The fields that it will not change in an object that exists. These are safe to show. */
  immutableFields?: string[];
}

/** The API server refused a request. The message is short, and is safe to show even for a Secret. */
export class RejectedRequest extends Error {
  readonly code: number;
  /** These are in the server's own words, which may quote a Secret. They are private so that no log prints them. */
  readonly #causes: Cause[];
  readonly reason: string | undefined;
  readonly missingNamespace: boolean;
  readonly denied: boolean;
  readonly immutableFields: string[];

  constructor(message: string, code: number, causes: Cause[] = [], facts: RejectionFacts = {}) {
    super(message);
    this.code = code;
    this.#causes = causes;
    this.reason = facts.reason;
    this.missingNamespace = facts.missingNamespace ?? false;
    this.denied = facts.denied ?? false;
    this.immutableFields = facts.immutableFields ?? [];
  }

  /** The same refusal with another message, which must be as safe to show. */
  reworded(message: string): RejectedRequest {
    return new RejectedRequest(message, this.code, this.#causes, this);
  }

  causes(): Cause[] {
    return this.#causes;
  }

  /**
   * Whether the object may have changed since our copy. The server answers a failed `test` with a 422 that names no
   * field.
   */
  suggestsStaleView(): boolean {
    return this.code === 404 || this.code === 409 || (this.code === 422 && this.#causes.length === 0);
  }
}

const MOST_CAUSES = 5;
const DENIAL = /admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy '[^']*'.{0,300} denied request/;
/** A webhook could put a Secret's value even in the name of a field, so only these names are shown for one. */
const SECRET_FIELD = /^(type|immutable|data(\[[^\]]{1,253}\])?|metadata\.\w{1,30})$/;

export function rejectionOf(reply: KubeReply, manifest: JsonObject, redactor?: Redactor): RejectedRequest {
  const status = statusIn(reply.body);
  const details = getIn(status, 'details');
  const causes = listIn(details, 'causes').map((cause) => ({
    field: textIn(cause, 'field') ?? '',
    reason: textIn(cause, 'reason') ?? '',
    message: textIn(cause, 'message') ?? '',
  }));
  const text = statusMessage(reply.body);
  const missingNamespace = reply.status === 404 && textIn(details, 'kind') === 'namespaces';
  const mayName = (field: string): boolean =>
    isSensitive(manifest)
      ? SECRET_FIELD.test(field)
      : !redactor?.hasValues || (field.length <= 200 && redactor.inText(field) === field);
  const shown = causes.filter(({ field }) => field !== '' && field !== 'patch').slice(0, MOST_CAUSES);
  const message = missingNamespace
    ? `the namespace ${textIn(manifest, 'metadata', 'namespace') ?? ''} does not exist`
    : isSensitive(manifest) || redactor?.hasValues
      ? describeWithoutValues(
          reply.status,
          text,
          shown.filter(({ field }) => mayName(field)),
          manifest,
        )
      : describe(reply.status, text, shown);
  // The server allocates a Service's node ports before it validates it, and reports a duplicate as a bare 500.
  if (reply.status === 500 && text.startsWith('duplicate ')) {
    return new RejectedRequest(message, 422, [{ field: '', reason: 'FieldValueDuplicate', message: text }]);
  }
  const immutable = (reply.status === 422 ? causes : [])
    .filter((cause) => isImmutableChange(cause) && mayName(cause.field))
    .map(({ field }) => field.slice(0, 200));
  return new RejectedRequest(message, reply.status, causes, {
    reason: textIn(status, 'reason'),
    missingNamespace,
    denied: DENIAL.test(text),
    immutableFields: [...new Set(immutable)].slice(0, MOST_CAUSES),
  });
}

function statusIn(body: Buffer): Json | undefined {
  try {
    return parseJson(body);
  } catch {
    return undefined;
  }
}

function describe(code: number, text: string, causes: Cause[]): string {
  if (causes.length > 0) return causes.map(({ field, message }) => `${field}: ${shorten(message)}`).join('; ');
  const decoding = /(?:strict decoding error|json): (?!.*(?:strict decoding error|json): )(.*)$/s.exec(
    text.slice(-2000),
  );
  return shorten(decoding?.[1] ?? text) || `the API server answered ${code}`;
}

/** The server can quote a whole pod template before it says "field is immutable". This keeps the part that explains. */
function shorten(lines: string): string {
  const message = lines.replace(/\s+/g, ' ').trim();
  if (message.length <= 500) return message;
  const ending = /^Invalid value: .*[}\]"]: ([^{}]{1,400})$/s.exec(message)?.[1];
  return ending ?? `${message.slice(0, 200)} … ${message.slice(-300)}`;
}

const REASONS = new Map([
  ['FieldValueRequired', 'is required'],
  ['FieldValueForbidden', 'may not be set or changed'],
  ['FieldValueTooLong', 'is too long'],
  ['FieldValueDuplicate', 'is a duplicate'],
]);

const STATUSES = new Map([
  [401, 'the credentials were not accepted'],
  [403, 'forbidden by RBAC, a quota or an admission policy'],
  [413, 'too large'],
  [429, 'too many requests'],
]);

/** The server, or a webhook, may quote the object anywhere. So only the names of fields are taken from its answer. */
function describeWithoutValues(code: number, text: string, causes: Cause[], manifest: JsonObject): string {
  const unknown = [...text.matchAll(/unknown field "([\w.]{1,100})"/g)]
    .flatMap(([, field]) => (field && getIn(manifest, ...field.split('.')) !== undefined ? [field] : []))
    .map((field) => `unknown field "${field}"`);
  const invalid = causes.map(({ field, reason, message }) => {
    const problem = message.includes('field is immutable') ? 'field is immutable' : REASONS.get(reason);
    return `${field}: ${problem ?? 'is not valid'}`;
  });
  const named = [...unknown, ...invalid].slice(0, MOST_CAUSES).join('; ');
  const quotable = isSensitive(manifest) ? "the Secret's values" : 'a redacted value';
  const status = STATUSES.get(code) ?? `its message is withheld, as it may quote ${quotable}`;
  return named || `the API server answered ${code}: ${status}`;
}

import type { FieldChange } from '../contract/changes.ts';
import { plainText } from '../patch/field.ts';

const MAX_FIELDS = 50;
const MAX_LENGTH = 200;
const LEAD = 40;

/** The values of the `fields` parameter: shortened fields, none, or all of them in full. */
export const DETAILS = ['true', 'false', 'full'] as const;
export type Detail = (typeof DETAILS)[number];

export function shortened(fields: FieldChange[], detail: Detail): FieldChange[] {
  if (detail === 'full') return fields;
  return detail === 'false' ? [] : fields.slice(0, MAX_FIELDS).map(shorten);
}

/** Cuts long values down to the part around their first difference. */
function shorten(field: FieldChange): FieldChange {
  const [was, is] = [field.old, field.new].map((value) => (value === undefined ? undefined : plainText(value)));
  if (Math.max(was?.length ?? 0, is?.length ?? 0) <= MAX_LENGTH) return field;
  let same = 0;
  while (was?.[same] !== undefined && was[same] === is?.[same]) same++;
  const start = Math.max(0, same - LEAD);
  const cut = (text: string | undefined): string | undefined =>
    text &&
    `${start > 0 ? '…' : ''}${text.slice(start, start + MAX_LENGTH)}${text.length > start + MAX_LENGTH ? '…' : ''}`;
  return { ...field, old: cut(was), new: cut(is), truncated: true };
}

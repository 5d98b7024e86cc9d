import { toJsonSchema } from '@valibot/to-json-schema';
import { BundleFileSchema, CHART_SETTINGS, EXCLUSIVE_KEYS, SOURCE_TYPES } from '../../../lib/cli/bundle-file/schema.ts';

/** What tidemark.schema.json must hold. The rules between keys are added here, since valibot has no form for them. */
export function bundleFileJsonSchema() {
  const dependencies = Object.fromEntries(CHART_SETTINGS.map((key) => [key, ['chart']]));
  const schema = toJsonSchema(BundleFileSchema, {
    overrideSchema: ({ jsonSchema }) =>
      jsonSchema.properties?.path && {
        ...jsonSchema,
        oneOf: SOURCE_TYPES.map((type) => ({ required: [type] })),
        dependencies,
      },
  });
  return {
    title: 'Tidemark bundle file',
    ...schema,
    dependencies,
    not: { anyOf: EXCLUSIVE_KEYS.map((required) => ({ required })) },
  };
}

import type { NotificationBody } from '../contract/notify.ts';
import { cut, describeLoss, MAX_NOTIFICATION_BYTES, withoutOne } from './compose.ts';

const MOST_EVENTS = 10;
/** Slack refuses a section of more than 3,000 characters. */
const MAX_SECTION_LENGTH = 2900;

/**
 * The body for a Slack webhook. No part of it is markup, so there is no formatting to break out of: Slack shows the
 * blocks as plain text, and `text` only in previews, with formatting and linking turned off.
 */
export function slackBody(body: NotificationBody): string {
  let { events } = body;
  while (events.length > MOST_EVENTS) events = withoutOne(events);
  const { summary, count, lost, command } = body;
  const sections = [
    `Tidemark: ${summary}`,
    ...(count > 1 ? events.map((event) => `${event.summary}\n${event.command}`) : []),
    ...(count > Math.max(1, events.length) ? [`and ${count - events.length} more`] : []),
    ...(lost && count > 0 ? [describeLoss(lost)] : []),
    command,
  ].map((section) => cut(inert(section), MAX_SECTION_LENGTH));
  const json = JSON.stringify({
    text: sections.join('\n'),
    mrkdwn: false,
    parse: 'none',
    unfurl_links: false,
    unfurl_media: false,
    blocks: sections.map((text) => ({ type: 'section', text: { type: 'plain_text', text, emoji: false } })),
  });
  const fits = Buffer.byteLength(json) <= MAX_NOTIFICATION_BYTES;
  return fits || events.length === 0 ? json : slackBody({ ...body, events: withoutOne(events) });
}

/** Slack acts on `<…>`. Other services take this format and parse more, so a zero-width space breaks those forms too. */
function inert(text: string): string {
  return text
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replaceAll('`', "'")
    .replace(
      /(?<![a-z\d])[@#]|@(?=(?:channel|here|everyone|all)\b)|:(?=\/\/)|\](?=\()|(?<!\w\/?)www(?=\.)/gi,
      '$&\u200b',
    );
}

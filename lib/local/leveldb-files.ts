// Reads LevelDB's log and MANIFEST formats (doc/log_format.md and db/version_edit.cc in its source).

export interface LevelLog {
  /** The complete records before the first unreadable one. */
  records: Buffer[];
  /** True if a readable record follows an unreadable one. An unreadable last record is normal after a crash. */
  isDamaged: boolean;
}

export interface LevelManifest {
  /** The oldest log that is still needed. */
  logNumber: number | undefined;
  /** The size of each sorted table, by its number. */
  tables: Map<number, number>;
}

const BLOCK = 32_768;
/** A header has a checksum of 4 bytes, a length of 2 and a type of 1. */
const HEADER = 7;
const FRAGMENT = { full: 1, first: 2, last: 4 };
const TAG = { comparator: 1, logNumber: 2, compactPointer: 5, deletedFile: 6, newFile: 7 };

export function parseLog(bytes: Buffer): LevelLog {
  const records: Buffer[] = [];
  let fragments: Buffer[] = [];
  let hasFault = false;
  for (let at = 0; at + HEADER <= bytes.length;) {
    const blockEnd = at - (at % BLOCK) + BLOCK;
    if (blockEnd - at < HEADER) {
      at = blockEnd;
      continue;
    }
    const [end, type] = [at + HEADER + bytes.readUInt16LE(at + 4), bytes.readUInt8(at + 6)];
    const fits = type >= FRAGMENT.full && type <= FRAGMENT.last && end <= Math.min(blockEnd, bytes.length);
    if (!fits || checksum(bytes.subarray(at + 6, end)) !== bytes.readUInt32LE(at)) {
      // The length may be what is damaged, so the next record could start at any byte.
      hasFault = true;
      at++;
      continue;
    }
    if (type === FRAGMENT.full || type === FRAGMENT.first) {
      if (hasFault) return { records, isDamaged: true };
      fragments = [];
    }
    fragments.push(bytes.subarray(at + HEADER, end));
    if (!hasFault && (type === FRAGMENT.full || type === FRAGMENT.last)) records.push(Buffer.concat(fragments));
    at = end;
  }
  return { records, isDamaged: false };
}

/** Each record of a MANIFEST is a list of tagged changes to the set of files. */
export function parseManifest(records: readonly Buffer[]): LevelManifest {
  const manifest: LevelManifest = { logNumber: undefined, tables: new Map() };
  for (const record of records) {
    let at = 0;
    const varint = (): number => {
      for (let value = 0, scale = 1; ; scale *= 128) {
        const byte = record.readUInt8(at++);
        value += (byte % 128) * scale;
        if (byte < 128) return value;
      }
    };
    const skipText = (): void => {
      const length = varint();
      at += length;
    };
    while (at < record.length) {
      const tag = varint();
      if (tag === TAG.comparator) {
        skipText();
        continue;
      }
      // Every other change starts with a number: its value, or the level that it concerns.
      const first = varint();
      if (tag === TAG.logNumber) manifest.logNumber = first;
      else if (tag === TAG.compactPointer) skipText();
      else if (tag === TAG.deletedFile) manifest.tables.delete(varint());
      else if (tag === TAG.newFile) {
        manifest.tables.set(varint(), varint());
        skipText();
        skipText();
      }
    }
  }
  return manifest;
}

const CRC32C = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

/** Computes CRC-32C, masked in the way that LevelDB stores it. */
function checksum(bytes: Buffer): number {
  const crc = ~bytes.reduce((sum, byte) => (sum >>> 8) ^ (CRC32C[(sum ^ byte) & 0xff] ?? 0), -1);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

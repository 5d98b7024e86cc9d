import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { formatDuration, parseDuration } from '../../common/time.ts';
import { LINK_TITLES } from '../../contract/doctor-checks.ts';
import { DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS, type DoctorReport, type LinkCheck } from '../../contract/doctor.ts';
import { loadConfig, type ConnectionFlags } from '../config.ts';
import { examples, outputOption } from '../options.ts';
import { EXIT, print, report, type Colour, type OutputFlags } from '../output.ts';
import { runChecks } from './run.ts';

const STATES: Record<LinkCheck['state'], [word: string, colour?: Colour]> = {
  OK: ['ok'],
  Failed: ['FAILED', 'red'],
  NotChecked: ['not checked', 'yellow'],
  NotNeeded: ['not needed', 'dim'],
};

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('check each link from here to the clusters, and name the remedy; exits 1 if one fails')
    .option('--cluster <name>', 'check this cluster alone (default: all)')
    .addOption(
      new Option('--timeout <duration>', `how long to wait for each link, up to ${formatDuration(MAX_TIMEOUT_MS)}`)
        .argParser(parseTimeout)
        .default(DEFAULT_TIMEOUT_MS, formatDuration(DEFAULT_TIMEOUT_MS)),
    )
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark doctor', 'tidemark doctor --cluster prod'))
    .action(doctor);
}

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  if (ms > MAX_TIMEOUT_MS) throw new StatusError(`--timeout can be at most ${formatDuration(MAX_TIMEOUT_MS)}`);
  return ms;
}

async function doctor(flags: OutputFlags & { cluster?: string; timeout: number }, command: Command): Promise<void> {
  const config = loadConfig(command.optsWithGlobals<ConnectionFlags>());
  const checks: LinkCheck[] = [];
  for await (const check of runChecks(config, flags.cluster, flags.timeout)) {
    checks.push(check);
    if (flags.output === 'text') printCheck(check);
  }
  const ok = checks.every(({ state }) => state === 'OK' || state === 'NotNeeded');
  report<DoctorReport>(flags, { ok, checks }, printVerdict);
  // As for every command, not getting in at all is an error.
  const gotIn = checks.some(({ link, state }) => link === 'token' && state === 'OK');
  if (!ok) process.exitCode = gotIn ? EXIT.differences : EXIT.error;
}

function titleOf({ link, cluster }: LinkCheck): string {
  return cluster === undefined ? LINK_TITLES[link] : `${cluster}: ${LINK_TITLES[link]}`;
}

function printCheck(check: LinkCheck): void {
  const [word, colour] = STATES[check.state];
  const time = check.ms === undefined ? '' : `${check.ms} ms`;
  print(`${word.padEnd(11)} ${time.padStart(8)}  ${titleOf(check).padEnd(22)}  ${check.detail}`, colour);
}

function printVerdict({ ok, checks }: DoctorReport): void {
  const first = checks.find(({ state }) => state === 'Failed');
  print();
  if (ok) return print('No link failed.', 'green');
  if (first === undefined) return print('No link failed, but some could not be checked.', 'yellow');
  print(`First failure: ${titleOf(first)}`, 'red');
  print(`Remedy: ${first.remedy}`);
}

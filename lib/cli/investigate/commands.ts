import type { Command } from 'commander';
import { addExportCommand } from './export.ts';
import { addPurgeCommands } from './purge.ts';
import { addChangesCommand, addHistoryCommand } from './timelines.ts';

export function addInvestigationCommands(program: Command): void {
  addChangesCommand(program);
  addHistoryCommand(program);
  addExportCommand(program);
  addPurgeCommands(program);
}

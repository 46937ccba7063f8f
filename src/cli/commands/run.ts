import type { Stage } from '@fulgur/core';
import { Option, type Command } from 'commander';
import { runOptionsOf, STAGES, TRAINER_OPTIONS, type OptionHelp } from '../config/option-help.js';

const INTRODUCTION = `
Any key of a config file is an option too, and wins over the files. snake_case works as well:
  --trainer.maxEpochs 3  --model.lr=1e-3  --trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor=val_loss
A <class> is ./file.ts#Export, package#Export or one of Fulgur's exports. Its initArgs follow a dot.`;

interface Flags {
  config?: string[];
  printConfig?: boolean;
}

function section(command: Command, title: string, prefix: string, options: Record<string, OptionHelp>): string {
  const help = command.createHelp();
  help.prepareContext({ helpWidth: process.stdout.columns || 120 });
  const items = Object.entries(options).map(([name, [value, description, fallback]]) => ({
    term: `--${prefix}${name} <${value}>`,
    text: fallback ? `${description} (default: ${fallback})` : description,
  }));
  const width = Math.max(...items.map(({ term }) => term.length));
  return [`${title}:`, ...items.map(({ term, text }) => help.formatItem(term, width, text, help))].join('\n');
}

export function addRunCommands(program: Command): void {
  for (const stage of Object.keys(STAGES) as Stage[]) {
    const command = program
      .command(stage)
      .description(STAGES[stage])
      .usage('--config <file> [--key value ...]')
      .option<string[]>(
        '-c, --config <file>',
        'a YAML or JSON file; several are merged in order',
        (file, files = []) => [...files, file],
      )
      .option('--printConfig', 'print the resolved config instead of running it')
      .addOption(new Option('--print_config').implies({ printConfig: true }).hideHelp())
      // What commander does not know are the overrides, whose names depend on the user's classes.
      .allowUnknownOption()
      .allowExcessArguments()
      .action(async ({ config = [], printConfig = false }: Flags, { args }: Command) => {
        const { runFromConfig } = await import('../run/run-from-config.js');
        await runFromConfig(stage, { files: config, overrides: args, printConfig });
      });
    command.addHelpText('after', () =>
      [
        INTRODUCTION,
        section(command, 'Run', '', runOptionsOf(stage)),
        section(command, 'Trainer', 'trainer.', TRAINER_OPTIONS),
      ].join('\n\n'),
    );
  }
}

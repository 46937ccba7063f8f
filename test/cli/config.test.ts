import { TRAINER_RULES } from '@fulgur/core';
import { expect } from 'chai';
import fc from 'fast-check';
import { Trainer } from 'fulgur';
import { parse } from 'yaml';
import { TRAINER_OPTIONS } from '../../src/cli/config/option-help.js';
import { refusal, succeeds, useProject } from './support.js';

describe('the command line: configs', () => {
  const { write, layered, printed } = useProject();

  it("lists every Trainer option in --help, with the Trainer's own defaults", async () => {
    const { stdout } = await succeeds('fit', '--help');
    expect([...stdout.matchAll(/^ {2}--trainer\.(\w+) </gm)].map(([, name]) => name)).to.have.members(
      Object.keys(TRAINER_RULES),
    );
    const trainer = new Trainer();
    for (const [name, [, , fallback]] of Object.entries(TRAINER_OPTIONS)) {
      expect(fallback, name).to.be.a('string');
      if (/^-?\d+(,|$)/.test(fallback)) expect(trainer[name], name).to.equal(parseInt(fallback));
    }
  });

  it('merges files in order and then the overrides, in either spelling', async () => {
    write('more.json', '{\n\t"model": { "init_args": { "lr": 2e-1 } },\n\t"trainer": { "max_steps": 9 }\n}');
    const { model, trainer } = await printed(
      'model: { init_args: { lr: 1, hidden_size: 4 } }\ntrainer: { max_epochs: 2, min_epochs: 1, checkpoint_io: async }',
      ...['--trainer.max_epochs=3', '-c', 'more.json', '--model.hiddenSize', '8', '--trainer.minEpochs', 'null'],
      ...['--model.initArgs.extra', '-1e-3'],
    );
    expect(model.initArgs).to.eql({ lr: 0.2, hidden_size: 8, extra: -0.001 });
    expect(trainer).to.include({ maxEpochs: 3, maxSteps: 9, minEpochs: null, checkpointIO: 'async' });
  });

  it('replaces lists and records, appends with +, and reaches into them with dots', async () => {
    write('later.yaml', 'model: { extra: { b_c: 2, list: [1, 2] } }\ntrainer: { callbacks: [ModelCheckpoint] }');
    const { model, trainer } = await printed(
      'model: { extra: { a: 1 } }\ntrainer: { callbacks: [ModelSummary, ProgressBar] }',
      ...['-c', 'later.yaml', '--model.extra.d_e=3', '--model.extra.list.0=5', '--trainer.callbacks+=EarlyStopping'],
      ...['--trainer.callbacks.monitor=val_loss', '--trainer.callbacks.0.filename={epoch}-{val_loss:.2f}'],
    );
    expect(model.initArgs.extra).to.eql({ b_c: 2, list: [5, 2], d_e: 3 });
    expect(trainer.callbacks).to.eql([
      { classPath: 'ModelCheckpoint', initArgs: { filename: '{epoch}-{val_loss:.2f}' } },
      { classPath: 'EarlyStopping', initArgs: { monitor: 'val_loss' } },
    ]);
  });

  it('reads values as people type them', async () => {
    const { trainer } = await printed(`trainer:
      max_epochs: "3"
      max_steps: 10_000
      max_time: 00:12:00:00
      precision: 16
      gradient_clip_val: 1e-3
      detect_anomaly: yes
      enable_checkpointing: Off
      default_root_dir: 2024
      check_val_every_n_epoch: null
      deterministic: null
      inference_mode: true`);
    expect(trainer).to.include({
      maxEpochs: 3,
      maxSteps: 10000,
      maxTime: '00:12:00:00',
      precision: 16,
      gradientClipVal: 0.001,
      detectAnomaly: true,
      enableCheckpointing: false,
      defaultRootDir: '2024',
      checkValEveryNEpoch: null,
    });
  });

  it('follows anchors and merge keys', async () => {
    const { model } = await printed('model:\n  lr: &r 0.5\n  extra: { a: &a { x: *r, y: 1 }, b: { <<: *a, y: 2 } }');
    expect(model.initArgs.extra.b).to.eql({ x: 0.5, y: 2 });
  });

  const TEXT = '\uFEFF# caf\u00e9\r\ntrainer:\r\n  maxEpochs: 5\r\n';
  for (const [name, bytes] of Object.entries({
    'UTF-8 with a byte-order mark and CRLF': Buffer.from(TEXT),
    'lines that end in CR': Buffer.from(TEXT.replaceAll('\n', '')),
    'UTF-16': Buffer.from(TEXT, 'utf16le'),
    'big-endian UTF-16': Buffer.from(TEXT, 'utf16le').swap16(),
    'a comment in Latin-1': Buffer.from(TEXT.slice(1), 'latin1'),
  })) {
    it(`reads ${name}`, async () => expect((await printed(bytes)).trainer.maxEpochs).to.equal(5));
  }

  for (const [yaml, message] of [
    ['trainer:\n  max_epoch: 3', /run.yaml:2: trainer.max_epoch: .*Did you mean trainer.maxEpochs\?/],
    ['max_epochs: 3', /run.yaml:1: max_epochs: .*Did you mean trainer.maxEpochs\?/],
    ['trainer:\n  max_epochs: three', /run.yaml:2: trainer.maxEpochs: It must be a whole number.* not 'three'/],
    ['trainer:\n\tmax_epochs: 3', /run.yaml:2: .*Tabs are not allowed/],
    ['trainer:\n\u00a0\u00a0max_epochs: 3', /run.yaml:2: 'max_epochs' is indented with non-breaking spaces/],
    ['trainer:\n  devices: 1\n  devices: 2', /run.yaml:3: .*Map keys must be unique[^]*devices: 2/],
    ['model:\n  hidden_size: 1\n  hiddenSize: 2', /run.yaml:3: .*given twice, as hidden_size and as hiddenSize/],
    ['model:\n  classPath: ./model.ts#Net\n  initArg: { lr: 1 }', /run.yaml:3: model.initArg: Only classPath/],
    ['trainer: { callbacks: [{ patience: 1 }] }', /run.yaml:1: trainer.callbacks.0: It needs a classPath/],
    ['model: { extra: &a [*a] }', /run.yaml:1: \*a needs an anchor/],
    ['model: { extra: !!python/tuple [1] }', /run.yaml:1: .*Unresolved tag/],
    ['lr_scheduler: StepLR', /run.yaml:1: lrScheduler: It needs an optimizer/],
    ['ckpt_path:\u00a0last\ntrainer: {}', /run.yaml:1: [^]*non-breaking spaces/],
    ['trainer: {}\n---\ntrainer: {}', /run.yaml:2: .*A config is one document/],
    ['- model', /run.yaml: A config is a record/],
    [Buffer.from('model: { extra: caf\u00e9 }', 'latin1'), /run.yaml:1: .*Save the file as UTF-8/],
  ]) {
    it(`refuses ${JSON.stringify(String(yaml))}, saying where and why`, async () => {
      expect(await refusal('fit', ...layered(yaml))).to.match(message);
    });
  }

  it('refuses mistaken arguments', async () => {
    expect(await refusal('fit')).to.include('model: It is required');
    expect(await refusal('fit', 'base.yaml')).to.include('Use --config');
    expect(await refusal('fit', '-c', 'absent.yaml')).to.include("Cannot read the config 'absent.yaml'");
    expect(await refusal('fit', '--trainer.fastDevRun', '--model.lr=1')).to.include('fastDevRun needs a value');
    expect(await refusal('fit', '--trainer.devices=0')).to.include('the command line: trainer.devices: It must be');
    expect(await refusal('fit', '-c', write('c.json', '{ // no\n"model": "x" }'))).to.match(
      /c.json:\d: Cannot read this as JSON/,
    );
  });

  it('prints a config that reads back as itself, whatever data it holds', async () => {
    const text = fc.oneof(fc.string(), fc.constantFrom('yes', 'null', '1_000', '1.0', '00:12:00:00', 'a\nb', '~'));
    const { data } = fc.letrec((tie) => ({
      data: fc.oneof(
        { maxDepth: 2 },
        fc.oneof(text, fc.boolean(), fc.integer(), fc.double({ min: 1e-12, max: 1e30, noNaN: true })),
        fc.array(tie('data'), { maxLength: 3 }),
        fc.dictionary(fc.oneof(text, fc.constantFrom('a_b', 'aB', 'c++')), tie('data'), { maxKeys: 3 }),
      ),
    }));
    const property = fc.asyncProperty(data, async (extra) => {
      const json = write('data.json', JSON.stringify({ model: { extra } }));
      const first = await succeeds('fit', '-c', 'base.yaml', '-c', json, '--printConfig');
      const second = await succeeds('fit', '-c', write('again.yaml', first.stdout), '--print_config');
      expect(second.stdout).to.equal(first.stdout);
      expect(JSON.stringify(parse(first.stdout).model.initArgs.extra)).to.equal(JSON.stringify(extra));
    });
    await fc.assert(property, { seed: 8, numRuns: 60 });
  });
});

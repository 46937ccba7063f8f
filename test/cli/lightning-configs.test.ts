import { expect } from 'chai';
import { parse } from 'yaml';
import { refusal, succeeds, useProject } from './support.js';

describe("the command line: configs in LightningCLI's terms", () => {
  const { write, layered, printed, fitted } = useProject();

  it('trains with what Lightning prints', async () => {
    const { trainer } = await fitted(`
weights_only: null
trainer:
  devices: [0]
  deterministic: True
  benchmark: false
  sync_batchnorm: true
  inference_mode: false
  enable_autolog_hparams: true
  model_registry: null
  enable_progress_bar: true
  enable_model_summary: true
  logger:
    class_path: lightning.pytorch.loggers.TensorBoardLogger
    init_args: { save_dir: logs, log_graph: false, comment: '', purge_step: null, filename_suffix: '' }
    dict_kwargs: { name: extra }
  callbacks:
    - class_path: lightning.pytorch.callbacks.RichProgressBar
      init_args: { refresh_rate: 1, leave: false, theme: { description: white }, console_kwargs: null }
    - class_path: RichModelSummary
      init_args: { max_depth: -1 }
    - class_path: pytorch_lightning.callbacks.EarlyStopping
      init_args: { monitor: val_loss, log_rank_zero_only: false }
    - class_path: ModelCheckpoint
      init_args: { train_time_interval: '0:30:00' }
optimizer:
  class_path: torch.optim.AdamW
  init_args: { lr: 0.25, maximize: false, foreach: null, capturable: false, differentiable: false, fused: true }
lr_scheduler:
  class_path: torch.optim.lr_scheduler.StepLR
  init_args: { step_size: 1, gamma: 0.5, last_epoch: -1, verbose: deprecated }`);
    expect(trainer).to.include({ devices: 1, globalStep: 4 });
    expect(trainer.logDir).to.include('extra');
    expect(trainer.optimizers[0].paramGroups[0].lr).to.equal(0.125);
    expect(trainer.callbacks.map((each) => each.constructor.name)).to.include.members(['ProgressBar', 'ModelSummary']);
  });

  for (const [given, meant] of [
    ['devices: [1, 0]', { devices: 2 }],
    ['devices: "0,1,2"', { devices: 3 }],
    ['devices: "0,"', { devices: 1 }],
    ['devices: -1', { devices: 'auto' }],
    ['strategy: ddp_find_unused_parameters_true', { strategy: 'ddp' }],
    [
      'strategy: { class_path: DDPStrategy, init_args: { find_unused_parameters: true, timeout: "1 day, 0:30:00" } }',
      { strategy: { classPath: 'DDPStrategy', initArgs: { timeout: '1:0:30:00' } } },
    ],
    ['barebones: true', { logger: false, enableCheckpointing: false, numSanityValSteps: 0 }],
  ]) {
    it(`reads ${given}`, async () => expect((await printed(`trainer: { ${given} }`)).trainer).to.deep.include(meant));
  }

  it("takes the command's own section", async () => {
    const { trainer } = await printed('fit: { trainer: { max_epochs: 7 } }\ntest: { trainer: { max_steps: 3 } }');
    expect(trainer).to.include({ maxEpochs: 7, maxSteps: null });
  });

  describe('${...}', () => {
    beforeEach(() => Object.assign(process.env, { TEST_ROOT: '/data', TEST_SIZE: '12' }));
    afterEach(() => ['TEST_ROOT', 'TEST_SIZE'].forEach((name) => delete process.env[name]));

    it('takes keys after the overrides, and the environment', async () => {
      const { options } = await fitted(
        `model:
          init_args:
            hidden_size: \${oc.env:TEST_SIZE}
            lr: 1
            extra:
              epochs: \${trainer.max_epochs}
              sizes: [3, "\${model.init_args.hiddenSize}"]
              copy: \${.sizes}
              path: \${oc.env:TEST_ROOT}/lr=\${..lr}/\${model.extra.sizes[1]}
              fallbacks: ["\${oc.env:TEST_UNSET,5}", "\${oc.env:TEST_UNSET, '5a'}", "\${oc.env:TEST_UNSET,null}"]`,
        ...['--trainer.maxEpochs=2', '--model.lr=0.001'],
      );
      expect(options.hiddenSize).to.equal(12);
      expect(options.extra).to.eql({
        epochs: 2,
        sizes: [3, 12],
        copy: [3, 12],
        path: '/data/lr=0.001/12',
        fallbacks: [5, '5a', null],
      });
    });

    it('may give a name or a class', async () => {
      const { trainer } = await printed(
        'trainer:\n  strategy: ${oc.env:TEST_UNSET,lazy}\n  logger: ${oc.env:TEST_UNSET,CSVLogger}',
      );
      expect(trainer).to.deep.include({ strategy: 'lazy', logger: { classPath: 'CSVLogger' } });
    });

    it('stays text when it names no key or is escaped, in the printed config too', async () => {
      const yaml = "model: { extra: ['Hi ${user}', '${HOME:-/}', '\\${model.lr}', !!str '${oc.env:X}'] }";
      const { stdout } = await succeeds('fit', ...layered(yaml), '--printConfig');
      const again = await succeeds('fit', '-c', write('again.yaml', stdout), '--printConfig');
      expect(parse(again.stdout).model.initArgs.extra).to.eql([
        'Hi ${user}',
        '${HOME:-/}',
        '${model.lr}',
        '${oc.env:X}',
      ]);
    });
  });

  for (const [yaml, message] of [
    ['trainer: { devices: [2, 3] }', /trainer.devices: .*CUDA_VISIBLE_DEVICES=2,3 and devices: 2/],
    ['trainer: { model_registry: mine }', /trainer.modelRegistry: Fulgur lacks/],
    ['trainer: { logger: { class_path: TensorBoardLogger, init_args: { log_graph: true } } }', /log_graph: .*lacks/],
    ['model:\n  lr: ${data.lr}', /run.yaml:2: model.initArgs.lr: \${data.lr} is not set/],
    ['model:\n  lr: 1\n  extra: ${lr}', /\${lr} is not set.*\${.lr}/],
    ['model:\n  lr: ${oc.env:TEST_UNSET}', /TEST_UNSET is not in the environment/],
    ['model:\n  extra: runs/${now:%Y}', /Cannot resolve \${now:%Y}/],
    ['model:\n  extra: ${oc.env:A,${model.lr}}', /must close before another opens/],
    ['model:\n  lr: ${.extra}\n  extra: ${.lr}', /leads back to itself/],
    ['model:\n  lr: [1]\n  extra: a${.lr}', /is a list or a record/],
  ]) {
    it(`refuses ${JSON.stringify(yaml)}`, async () => expect(await refusal('fit', ...layered(yaml))).to.match(message));
  }
});

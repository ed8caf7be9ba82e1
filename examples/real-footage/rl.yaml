# Whether RL adds to this example's SFT. Copy it into the workspace, and run: reelseek study rl.yaml
#
# The recipe is the `study` profile's, with fewer rollouts.
seeds: [0]
split: test
set:
  # Remove this on a processor without bfloat16 instructions, where it is very slow.
  compute.precision: bfloat16
  rl:
    steps: 32
    questions_per_step: 8
    group_size: 4
    learning_rate: 2.0e-4
    schedule: cosine
    kl_beta: 0.0
    revisit: true
    keep_best: true
    checkpoint_steps: 8
arms:
  blind: {set: {method.name: blind}}
  retrieve: {model: retrieve}
  sft: {model: sft}
  rl: {model: rl}
compare:
  - [rl, sft]
  - [rl, retrieve]

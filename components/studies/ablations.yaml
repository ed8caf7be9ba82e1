# Whether RL earns its place, for the `study` profile: reelseek study ablations.yaml
seeds: [0, 1, 2, 3, 4]
split: test
arms:
  blind: {set: {method.name: blind}}
  retrieve: {model: retrieve}
  sft-100: {model: sft}
  rejection-100: {set: {rl.algorithm: rejection}}
  rl-100: {model: rl}
  sft-all: {model: sft, set: {sft.max_traces: null}}
  # These updates take about as long as SFT and RL together.
  sft-continued:
    model: sft
    set: {sft.max_traces: null, sft.min_steps: 3500, sft.checkpoint_steps: 500}
  rl-all: {set: {sft.max_traces: null}}
  frame-cost: {set: {sft.max_traces: null, rl.frame_cost: 0.1}}
compare:
  - [rl-all, sft-all]
  - [rl-all, sft-continued]
  - [rl-100, sft-100]
  - [rl-100, rejection-100]
  - [frame-cost, rl-all]
  - [rl-100, retrieve]
  - [rl-all, retrieve]

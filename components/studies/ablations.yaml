# TimeSearch-R's ablations, for the `study` profile: reelseek study ablations.yaml
seeds: [0, 1, 2]
split: test
arms:
  uniform: {model: uniform}
  base: {model: base}
  sft: {model: sft}
  # The 1,400 further updates take about as long as RL's 80 steps.
  sft-continued: {model: sft, set: {sft.min_steps: 2400}}
  grpo: {model: rl, set: {rl.rewards.completeness: 0}}
  grpo-csv: {model: rl}
  ungated-csv: {model: rl, set: {rl.gate_completeness: false}}
  top-k: {like: grpo-csv, evaluate: {search.selector: topk}}
  random-frames: {like: grpo-csv, evaluate: {search.selector: random}}
compare:
  - [grpo-csv, sft]
  - [grpo-csv, sft-continued]
  - [grpo-csv, grpo]
  - [grpo-csv, ungated-csv]
  - [grpo-csv, top-k]
  - [grpo-csv, uniform]
  - [random-frames, uniform]

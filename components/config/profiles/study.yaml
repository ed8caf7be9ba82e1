# For comparing methods and rewards on a CPU. docs/results.md has the protocol and the results.
data:
  test_fraction: 0.43
  validation_fraction: 0.14
  sample_set:
    task: puzzles
    videos: 56
    duration_s: 120
    questions_per_video: 32
video:
  fps: 1.0
# Every frame in float32, so that a result is about the methods and not about the index.
encoder:
  coarse_to_fine: false
  quantize: false
model:
  name: study
  frame_tokens: 1
  lora_rank: 0
  batch_size: 128
method:
  preview_frames: 2
  max_searches: 3
  frames_per_search: 2
  max_turn_tokens: 28
untrained:
  model: null
  frame_tokens: null
baseline:
  min_steps: 1000
  learning_rate: 5.0e-4
  batch_size: 4
  examples_per_pass: 4
  checkpoint_steps: 200
  keep_best: true
sft:
  min_steps: 1000
  learning_rate: 1.0e-3
  batch_size: 4
  examples_per_pass: 4
  checkpoint_steps: 200
  keep_best: true
  max_traces: 100
rl:
  steps: 80
  questions_per_step: 16
  group_size: 8
  rollouts_per_pass: 16
  learning_rate: 1.0e-3
  revisit: true
  keep_best: true
  schedule: cosine
  # Most groups have no advantage, and without the penalty they need no pass.
  kl_beta: 0.0
  checkpoint_steps: 20

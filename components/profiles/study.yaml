# For comparing methods and rewards on a CPU. docs/ablations.md has the protocol and the results.
data:
  test_fraction: 0.43
  validation_fraction: 0.14
  seed: 0
  sample_set:
    task: puzzles
    videos: 56
    duration_s: 120
    questions_per_video: 32
video:
  fps: 1.0
model:
  name: study
  frame_tokens: 1
  lora_rank: 0
  batch_size: 120
method:
  preview_frames: 2
  max_searches: 3
  frames_per_search: 2
  max_turn_tokens: 28
baseline:
  min_steps: 100
  learning_rate: 3.0e-4
  batch_size: 4
  examples_per_pass: 4
  checkpoint_steps: 25
  keep_best: true
sft:
  min_steps: 400
  learning_rate: 1.0e-3
  batch_size: 4
  examples_per_pass: 4
  checkpoint_steps: 100
  keep_best: true
  max_traces: 100
rl:
  steps: 100
  questions_per_step: 8
  group_size: 8
  rollouts_per_pass: 16
  learning_rate: 2.0e-4
  checkpoint_steps: 25

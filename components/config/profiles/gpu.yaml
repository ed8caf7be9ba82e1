# One card of 24 GB. `reelseek run --dry-run` shows the worst case, and docs/train/gpu.md what to change.
model:
  name: Qwen/Qwen3-VL-2B-Instruct
  frame_tokens: 128
  lora_rank: 16
  # A GPU computes features faster than it reads them, and they would fill a disk.
  cache_features: false
  batch_size: 6
encoder:
  batch_size: 64
  # A GPU embeds every frame cheaply.
  coarse_to_fine: false
method:
  prompt_style: full
  preview_as: video
  preview_frames: 64
  preview_fps: 2.0
  preview_tokens: 1536
  preview_min_tokens: 16
  max_searches: 3
  frames_per_search: 4
  max_turn_tokens: 192
baseline:
  learning_rate: 1.0e-4
  batch_size: 8
sft:
  learning_rate: 1.0e-4
  batch_size: 8
  direct_answers: false
rl:
  epochs: 1.0
  questions_per_step: 4
  group_size: 8
  rollouts_per_generation: 8
  rollouts_per_pass: 8
  learning_rate: 1.0e-5
  max_episode_tokens: 6144
  checkpoint_steps: 5
rft:
  batch_size: 8
compute:
  precision: bfloat16
  activation_checkpointing: true

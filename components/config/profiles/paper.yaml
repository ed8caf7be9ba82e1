# TimeSearch-R's published model and settings. docs/methods/timesearch-r.md lists where we depart.
video:
  max_frames: 2048
encoder:
  name: google/siglip-so400m-patch14-384
  batch_size: 64
  coarse_to_fine: false
  quantize: false
model:
  name: Qwen/Qwen2.5-VL-7B-Instruct
  frame_tokens: 256
  lora_rank: 0
  # A 7B model's features of one preview take 50 MB, and a GPU recomputes them in a moment.
  cache_features: false
method:
  prompt_style: full
  preview_frames: 768
  preview_as: video
  preview_fps: 2.0
  preview_tokens: 10240
  preview_min_tokens: 12
  max_searches: 8
  frames_per_search: 8
  max_turn_tokens: 256
filter:
  teacher: openai:gpt-4o
untrained:
  model: null
  frame_tokens: null
baseline:
  train: false
# The paper gives no SFT settings beyond training all weights. These are ours.
sft:
  min_steps: 1
  learning_rate: 1.0e-5
  batch_size: 64
  direct_answers: false
rl:
  epochs: 2.0
  questions_per_step: 8
  group_size: 8
  rollouts_per_pass: 1
  learning_rate: 1.0e-6
  kl_beta: 0.005
  replay: uniform
  # The published limits: 18,000 for the prompt and 16,000 for the response.
  max_episode_tokens: 34000
  checkpoint_steps: 20
evaluation:
  preview_tokens: 24000
  preview_min_tokens: 16
  max_turn_tokens: 512
compute:
  precision: bfloat16
  activation_checkpointing: true
  engine: vllm
  vllm_memory_fraction: 0.35
  deepspeed: zero3
  processes: 8

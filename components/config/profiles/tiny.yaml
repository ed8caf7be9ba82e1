# For tests: every stage on small untrained models, with no download. Its scores mean nothing.
data:
  sample_set:
    videos: 4
    duration_s: 20
    questions_per_video: 4
video:
  fps: 1.0
encoder:
  name: tiny
model:
  name: tiny-2
  frame_tokens: 4
  lora_rank: 0
method:
  preview_frames: 2
  # The untrained encoder retrieves at random, so the teacher needs many frames to find anything.
  max_searches: 2
  frames_per_search: 6
  max_turn_tokens: 128
untrained:
  model: null
  frame_tokens: null
baseline:
  min_steps: 1
# Enough for a model that starts from nothing to learn to call the tool.
sft:
  epochs: 24.0
  learning_rate: 0.003
  direct_answers: false
  checkpoint_steps: 100
rl:
  steps: 2
  temperature: 0.5
promotion:
  min_search_rate: 0.0
  min_completeness: 0.0
  min_event_recall: 0.0
  margin: null

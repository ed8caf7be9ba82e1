# Real pictures on a CPU, with a set from `reelseek splice`. examples/real-footage has the steps.
data:
  sources: [{format: table, path: data/spliced/questions.csv}]
# A spliced item is on screen for at least 3 s.
video:
  fps: 0.5
# As in the published run of this profile. `true` for both indexes about twice as fast.
encoder:
  coarse_to_fine: false
  quantize: false
# The model is nearly blind to real pictures at 16 tokens, so it gets few frames, at full size.
model:
  frame_tokens: 64
method:
  preview_frames: 0
  max_searches: 2
  frames_per_search: 1
  answer_from_frames: true
# A spliced question cannot be guessed, so this filter would only drop those guessed by luck.
filter:
  guess_frames: 0
baseline:
  learning_rate: 5.0e-4
sft:
  learning_rate: 5.0e-4
  rehearsal: 150
rl:
  steps: 2

# The four methods against rivals without tools, for the `study` profile: reelseek study methods.yaml
#
# Every arm has the same base model, videos, questions and captions, and at most 16 frames an attempt.
seeds: [0, 1, 2, 3, 4]
split: test
set:
  data.sample_set.task: scenes
  data.sample_set.videos: 60
  data.sample_set.duration_s: 128
  data.test_fraction: 0.3
  data.validation_fraction: 0.1
  model.name: study-scenes-2
  method.captions: true
  method.preview_frames: 8
  method.max_searches: 2
  method.frames_per_search: 4
  method.max_turn_tokens: 48
  baseline.min_steps: 3000
  baseline.checkpoint_steps: 250
  sft.max_traces: null
  sft.min_steps: 1500
  sft.checkpoint_steps: 250
  rl.steps: 30
  rl.checkpoint_steps: 30
  rl.learning_rate: 1.0e-4
  rl.revisit: false
  rl.keep_best: false
arms:
  blind:
    set: {method.name: blind}
  retrieve:
    set: {method.name: retrieve}
  uniform:
    set: {method.name: uniform}
  timesearch-r:
    set: {method.name: timesearch-r}
  vseek:
    set: &vseek {method.name: vseek, method.frames_per_search: 8}
  vseek-em-only:
    set: {<<: *vseek, rl.rewards: {accuracy: 1, evidence: 0}}
  framethinker:
    set: {method.name: framethinker}
  longvt:
    set:
      method.name: longvt
      rft: {min_steps: 100, max_traces: 1000, batch_size: 4, examples_per_pass: 4, checkpoint_steps: 250}
compare:
  - [timesearch-r, uniform]
  - [vseek, uniform]
  - [framethinker, uniform]
  - [longvt, uniform]
  - [timesearch-r, retrieve]
  - [vseek, retrieve]
  - [framethinker, retrieve]
  - [longvt, retrieve]
  - [vseek, vseek-em-only]

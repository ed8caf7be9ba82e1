# What `init --method NAME` changes in each profile. The profiles themselves are TimeSearch-R's.
#
# The small profiles get the `scenes` task, which has questions for every method's tools. `paper`
# gets the method's published settings; its page in docs/ says which are ours.
shared:
  cpu: &cpu
    data.sample_set.task: scenes
    data.sample_set.duration_s: 64
    video.fps: 1.0
    method.preview_frames: 4
    method.max_searches: 2
    method.frames_per_search: 4
    method.captions: true
  tiny: &tiny
    data.sample_set.task: scenes
    data.sample_set.duration_s: 32
    data.sample_set.questions_per_video: 5
    method.frames_per_search: 4
    method.max_turn_tokens: 160
  gpu: &gpu
    data.sample_set.task: scenes
    data.sample_set.duration_s: 64
  study: &study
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
  paper: &paper
    method.preview_as: images
    method.preview_fps: null
    method.preview_tokens: null
    method.preview_min_tokens: 1
    filter.guess_frames: 0
    rl.scale_advantages: true
    rl.replay: none
    evaluation.preview_tokens: null
    evaluation.preview_min_tokens: null
    evaluation.max_turn_tokens: null

vseek:
  gpu:
    <<: *gpu
    # Each frame comes with its subtitle.
    method.preview_frames: 8
    model.batch_size: 4
  cpu:
    <<: *cpu
    method.frames_per_search: 8
  tiny:
    <<: *tiny
    method.frames_per_search: 16
  study:
    <<: *study
    method.frames_per_search: 8
  paper:
    <<: *paper
    model.name: Qwen/Qwen3-VL-4B-Thinking
    # 224 pixels on the longer side, in Qwen3-VL's 32-pixel tokens.
    model.frame_tokens: 28
    video.fps: 1.0
    video.max_frames: 14400
    method.max_searches: 3
    method.frames_per_search: 16
    method.max_turn_tokens: 1024
    filter.teacher: null
    specs.model: openai:gpt-5.2
    sft.train: false
    rl.epochs: 50.0
    rl.questions_per_step: 128
    rl.group_size: 5
    rl.warmup_steps: 50
    rl.kl_beta: 0.001
    rl.clip: 0.3
    rl.clip_high: 0.28
    rl.entropy_weight: 0.001
    rl.temperature: 0.7
    rl.max_episode_tokens: 8092
    evaluation.temperature: 0.5

framethinker:
  gpu: *gpu
  cpu: *cpu
  tiny: *tiny
  study: *study
  paper:
    <<: *paper
    # 640 x 360, and for long videos 448 x 252.
    model.frame_tokens: 294
    video.max_pixels: 230400
    method.long_video_s: 300.0
    method.long_video_frames: 12
    method.long_video_frame_tokens: 144
    method.preview_frames: 8
    method.max_searches: 4
    method.frames_per_search: 8
    method.max_turn_tokens: 2048
    sft.merged_lora_rank: 8
    sft.learning_rate: 1.0e-4
    sft.batch_size: 32
    rl.epochs: 10.0
    rl.questions_per_step: 32
    rl.learning_rate: 5.0e-7
    rl.kl_beta: 0.0
    rl.max_episode_tokens: 16384
    evaluation.temperature: 0.6

longvt:
  gpu: *gpu
  cpu: *cpu
  tiny: *tiny
  study:
    <<: *study
    rft.min_steps: 100
    rft.max_traces: 1000
    rft.batch_size: 4
    rft.examples_per_pass: 4
    rft.checkpoint_steps: 250
  paper:
    <<: *paper
    # 50,176 pixels.
    model.frame_tokens: 64
    video.fps: 1.0
    video.max_frames: 14400
    method.preview_frames: 512
    method.preview_as: video
    method.preview_fps: 1.0
    method.preview_tokens: 35000
    method.max_searches: 4
    method.frames_per_search: 128
    method.max_turn_tokens: 512
    sft.learning_rate: 5.0e-5
    sft.min_steps: 3000
    rl.epochs: null
    rl.steps: 160
    rl.questions_per_step: 16
    rl.group_size: 16
    rl.kl_beta: 0.001
    rl.max_episode_tokens: 52384
    rft.learning_rate: 5.0e-5
    rft.min_steps: 1600
    rft.batch_size: 64

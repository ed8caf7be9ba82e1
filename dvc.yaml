# The pipeline's graph, the same for every method. `reelseek run` and `dvc repro` both follow it.
#
# Stages depend on a fingerprint of their code and of the videos and models outside the workspace,
# so the graph holds no source paths. Those that read frames depend on outputs/ingest, where the
# sample set's videos are. The PATH prefix finds reelseek when its environment is not activated.
#
# `params` leave out the settings that only trade memory for time, such as rl.rollouts_per_pass, so
# changing one reruns nothing, and interrupted training resumes.
stages:
  fingerprint:
    desc: Hashes the code, videos and local models that each stage uses.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage fingerprint
    always_changed: true
    outs:
      - outputs/fingerprint:
          persist: true  # It checks that no stage's outputs hold a file of yours, its own included.

  ingest:
    desc: Reads your tables, writes questions about unlabelled videos, or generates the sample set, and splits by video.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage ingest
    deps:
      - outputs/fingerprint/ingest.json
    params:
      - data.seed
      - data.sources
      - data.test_fraction
      - data.validation_fraction
      - data.sample_set
      - generate
      - speech.model
      - speech.language
    outs:
      - outputs/ingest

  curate:
    desc: Validates the samples and applies review decisions.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage curate
    deps:
      - outputs/fingerprint/curate.json
      - outputs/ingest
      - reviews/decisions.jsonl
    params: [data, evaluation.sets]
    outs:
      - outputs/curate

  index:
    desc: Fills the cache with frames, embeddings, transcripts and captions.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage index
    deps:
      - outputs/fingerprint/index.json
      - outputs/ingest
      - outputs/curate
    params: [
      speech, captions,
      video.decoder, video.fps, video.max_frames, video.max_pixels, video.timeout_s,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder]
    outs:
      - outputs/index

  filter_guessable:
    desc: Drops what the base model answers from a few frames.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage filter_guessable
    deps:
      - outputs/fingerprint/filter_guessable.json
      - outputs/ingest
      - outputs/index
    params: [
      model.name, model.quantization, model.frame_tokens, filter.guess_frames, judge, filter.min_samples,
      compute.precision, compute.engine,
      video.decoder, video.fps, video.max_frames, video.max_pixels]
    outs:
      - outputs/filter_guessable

  filter_solvable:
    desc: Keeps what a teacher solves by searching, with its traces.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage filter_solvable
    deps:
      - outputs/fingerprint/filter_solvable.json
      - outputs/ingest
      - outputs/filter_guessable
    params: [
      seed, search, model.name, model.quantization, model.frame_tokens, method, filter.teacher, filter.rl_teacher,
      rl.fidelity, judge, filter.min_samples, compute.precision, compute.engine,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder]
    outs:
      - outputs/filter_solvable

  specs:
    desc: Evidence specifications, for methods that use them.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage specs
    deps:
      - outputs/fingerprint/specs.json
      - outputs/ingest
      - outputs/filter_solvable
    params: [
      method, specs, rl.reward_weights, rl.rewards,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder]
    outs:
      - outputs/specs

  baseline:
    desc: Trains `uniform`, which answers from evenly spaced frames.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage baseline
    deps:
      - outputs/fingerprint/baseline.json
      - outputs/ingest
      - outputs/index
      - outputs/filter_solvable
    params: [
      seed, method, compute.precision, compute.deepspeed,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      model.name, model.quantization, model.frame_tokens, model.lora_rank,
      baseline.epochs, baseline.min_steps, baseline.learning_rate, baseline.batch_size,
      baseline.keep_best, baseline.train]
    outs:
      - outputs/baseline

  retrieve:
    desc: Trains `retrieve`, which answers from one search with the question.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage retrieve
    deps:
      - outputs/fingerprint/retrieve.json
      - outputs/ingest
      - outputs/index
      - outputs/filter_solvable
    params: [
      seed, search, method, compute.precision, compute.deepspeed,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder,
      model.name, model.quantization, model.frame_tokens, model.lora_rank,
      baseline.epochs, baseline.min_steps, baseline.learning_rate, baseline.batch_size,
      baseline.keep_best, baseline.train]
    outs:
      - outputs/retrieve

  sft:
    desc: Fine-tunes on the teacher's traces.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage sft
    deps:
      - outputs/fingerprint/sft.json
      - outputs/ingest
      - outputs/index
      - outputs/filter_solvable
    params: [
      seed, search, method, compute.precision, compute.deepspeed,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder,
      model.name, model.quantization, model.frame_tokens, model.lora_rank,
      sft.epochs, sft.min_steps, sft.learning_rate, sft.batch_size, sft.keep_best, sft.train,
      sft.merged_lora_rank, sft.direct_answers, sft.rehearsal, sft.max_traces]
    outs:
      - outputs/sft

  rl:
    desc: GRPO on multi-turn rollouts.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage rl
    deps:
      - outputs/fingerprint/rl.json
      - outputs/ingest
      - outputs/index
      - outputs/specs
      - outputs/sft
    params: [
      seed, search, method, judge, compute.precision, compute.engine, compute.deepspeed,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder,
      model.name, model.quantization, model.frame_tokens, model.lora_rank,
      rl.algorithm, rl.steps, rl.epochs, rl.questions_per_step, rl.group_size, rl.drop_agreed,
      rl.updates_per_step, rl.learning_rate, rl.schedule, rl.warmup_steps, rl.temperature,
      rl.kl_beta, rl.clip, rl.clip_high, rl.entropy_weight, rl.scale_advantages, rl.reward_weights,
      rl.rewards, rl.gate_completeness, rl.fidelity, rl.replay, rl.replay_size,
      rl.max_episode_tokens, rl.rollouts_per_generation, rl.revisit, rl.frame_cost, rl.keep_best]
    outs:
      - outputs/rl

  rft:
    desc: Fine-tunes on the best rollouts, for methods that do.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage rft
    deps:
      - outputs/fingerprint/rft.json
      - outputs/ingest
      - outputs/index
      - outputs/specs
      - outputs/rl
    params: [
      seed, search, method, compute.precision, compute.deepspeed,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder,
      model.name, model.quantization, model.frame_tokens, model.lora_rank,
      rft.epochs, rft.min_steps, rft.learning_rate, rft.batch_size, rft.keep_best, rft.min_iou,
      rft.max_traces]
    outs:
      - outputs/rft

  evaluate:
    desc: Scores each model on questions about held-out videos.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage evaluate
    deps:
      - outputs/fingerprint/evaluate.json
      - outputs/ingest
      - outputs/curate
      - outputs/index
      - outputs/filter_guessable
      - outputs/filter_solvable
      - outputs/baseline
      - outputs/retrieve
      - outputs/sft
      - outputs/rl
      - outputs/rft
    params: [
      seed, search, method, sft.train, evaluation, judge, compute.precision, compute.engine,
      video.decoder, video.fps, video.max_frames, video.max_pixels,
      encoder.name, encoder.reuse_duplicates, encoder.coarse_to_fine, encoder.quantize,
      encoder.clip_encoder,
      model.name, model.quantization, model.frame_tokens, model.lora_rank]
    outs:
      - outputs/evaluate
      - outputs/report.html
    metrics:
      - outputs/metrics.json:
          cache: false

  register:
    desc: Adds the model to MLflow's registry, unless it is there already.
    cmd: PATH="$PATH:.reelseek/bin:.venv/bin" reelseek stage register
    always_changed: true
    deps:
      - outputs/curate
      - outputs/baseline
      - outputs/retrieve
      - outputs/sft
      - outputs/rl
      - outputs/rft
      - outputs/evaluate
      - outputs/metrics.json
    params: [tracking]

plots:
  - Accuracy on held-out videos:
      template: bar_horizontal
      x: accuracy
      y: {outputs/evaluate/plots/models.json: model}
  - SFT loss:
      x: step
      y: {outputs/evaluate/plots/sft.json: loss}
  - RL reward:
      x: step
      y: {outputs/evaluate/plots/rl.json: reward}
  - RL search turns:
      x: step
      y: {outputs/evaluate/plots/rl.json: search_turns}
  - RL search rate:
      x: step
      y: {outputs/evaluate/plots/rl.json: search_rate}
